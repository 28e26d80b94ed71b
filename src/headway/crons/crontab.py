"""Reads a crontab into crons' settings and wrapped lines."""

import math
import re
import shlex

from headway.crons import calendars
from headway.crons.importing import wrapping
from headway.crons.importing.jobs import Imported, Job, Names, as_setting, slug, wrapped_name
from headway.crons.schedule import interval_of, schedule_problem, zone_problem
from headway.crons.settings import PING_GRACE

_VARIABLE = re.compile(r"([A-Za-z_]\w*)[ \t]*=[ \t]*(.*?)[ \t]*")
# A leading "-" tells cronie not to log the job.
# Seven fields are supercronic's, with the seconds first and the year last.
_TIMES = r"@every[ \t]+\S+|@\S+|(?:\S+[ \t]+){5}[*?\d]\S*[ \t]+\*|(?:\S+[ \t]+){4}\S+"
_JOB = re.compile(rf"(-?({_TIMES}))[ \t]+(\S.*)")
_USER = re.compile(r"([\w.$@-]+)[ \t]+(\S.*)")
_TITLE = re.compile(r"#\s*(?:Ansible|Puppet Name|Name):\s*(.+)")
_BEFORE_PERCENT = re.compile(r"(?:\\.?|[^\\%])*")
_PING_ID = re.compile(
    r"(?:https?://\S{1,200}/|runitor\b.{0,200}-uuid[ =]|CHECK_UUID=)[\"']?"
    r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
)
_NOT_THE_JOB = re.compile(
    r"(?:ba|da|z)?sh|env|nice|ionice|nohup|timeout|flock|chronic|sudo|exec|bundle|runitor|"
    r"then|else|do|run-one|cronic|time|python[\d.]*|php[\d.]*|perl|ruby|node|manage|artisan|rake|run-parts|[\d.]+[smhd]?"
)
_PRELUDES = re.compile(
    r"cd|test|\[\[?|command|source|\.|sleep|export|umask|set|if|for|mkdir|pgrep|mountpoint|exit"
)
_CONTAINER = re.compile(
    r"\b(?:docker|podman)(?:[ -]compose(?: +-[fp] +\S+)*)? +(?:exec|run)"
    r"(?: +-[uwev] +\S+| +--(?:user|workdir|env|name) +\S+| +-\S+)* +\S+(?= +\S)"
)
# Only plain words, since a URL may hold a key.
_FETCHED = re.compile(r"\b(?:curl|wget)\b.*https?://[^\s?]+/([a-z_-]{1,24}\.php)(?![\w/])")
_SLEEP = re.compile(r"\bsleep\b([^;&|]*)")
LONGEST_LINE = 10_000
DEBIAN_COMMAND = 998
GRACE = 60.0
UNKNOWN_SLEEP = 3600.0


def names_root(text: str) -> bool:
    """Whether a job begins with "root", which is a user and no command."""
    jobs = (_JOB.fullmatch(line.strip()[:LONGEST_LINE]) for line in text.split("\n"))
    return any(job and job[1][0] != "#" and job[3].split()[0] == "root" for job in jobs)


def read_crontab(
    text: str, *, system: bool, zone: str, headway: str, names: Names | None = None
) -> Imported:
    """`system` crontabs name a user before each command. `headway` is how to call Headway."""
    reader = _Reader(system, zone, headway, names or Names())
    imported, lines = reader.imported, text.removesuffix("\n").split("\n")
    for number, line in enumerate(lines):
        reader.place = f"line {number + 1}"
        try:
            reader.take(line.strip())
        except ValueError as error:
            imported.leave_out(reader.place, error)
        if imported.jobs and imported.jobs[-1].place == reader.place:
            lines[number] = imported.jobs[-1].wrapped or line
    imported.whole = "\n".join(lines) + "\n"
    return imported


class _Reader:
    def __init__(self, system: bool, zone: str, headway: str, names: Names) -> None:
        self.imported = Imported(f"a {'system' if system else 'user'} crontab")
        self.place = ""
        self._system, self._headway, self._names = system, headway, names
        self._host_zone = self._zone = zone
        self._shell = "/bin/sh"
        self._delay = 0.0
        self._title: str | None = None
        self._ping_ids: set[str] = set()

    def take(self, line: str) -> None:
        """Raises ValueError for a line that cannot be imported."""
        if len(line) > LONGEST_LINE:
            raise ValueError(f"is longer than {LONGEST_LINE} characters")
        if line.startswith("#"):
            self._comment(line)
        elif variable := _VARIABLE.fullmatch(line):
            self._variable(variable[1], re.sub(r"^([\"'])(.*)\1$", r"\2", variable[2]))
        elif line:
            title, self._title = self._title, None
            self._job(line, title)

    def _note(self, message: str) -> None:
        self.imported.note(self.place, message)

    def _comment(self, line: str) -> None:
        if title := _TITLE.fullmatch(line):
            self._title = title[1]
        elif (job := _JOB.fullmatch(line.lstrip("# \t"))) and not schedule_problem(job[2]):
            self._title = None
            self._note("is commented out, so it is not imported")

    def _variable(self, name: str, value: str) -> None:
        if name == "SHELL" and value:
            self._shell = value
        elif name == "CRON_TZ":
            if value and (problem := zone_problem(value)):
                raise ValueError(problem)
            self._zone = value or self._host_zone
            self._note(
                f"the jobs below get the timezone {self._zone}. Debian's and Ubuntu's cron ignore "
                f"CRON_TZ: with those, change it to {self._host_zone}"
            )
        elif name == "TZ":
            self._note("TZ does not move the schedule, so it is not used as the timezone")
        elif name == "RANDOM_DELAY" and re.fullmatch(r"[0-9]{1,4}", value):
            self._delay = 60.0 * int(value)

    def _job(self, line: str, title: str | None) -> None:
        if re.search(r"[\x00-\x08\x0b-\x1f\x7f\ufffd\ud800-\udfff]", line):
            raise ValueError("is not plain UTF-8 text")
        if not (job := _JOB.fullmatch(line)):
            raise ValueError("is neither NAME=value nor five time fields and a command")
        times, schedule, command = job[1], " ".join(job[2].split()), job[3]
        settings = self._timing(schedule)
        if self._system:
            if not (user := _USER.fullmatch(command)):
                raise ValueError("a system crontab needs a user and then a command")
            times, command = f"{times} {user[1]}", user[2]
        elif re.match(r"[*?\d][-*?\d,/]*\s", command):
            raise ValueError("has six time fields, and the sixth could be a second or a year")
        times = " ".join(times.split())
        if name := wrapped_name(command):
            self._keep_wrapped(name, settings, command)
            return
        name = slug(title or "") or _name_from(wrapping.job_of(command))
        if (ping := _PING_ID.search(command)) and ping[1] not in self._ping_ids:
            self._ping_ids.add(ping[1])
            self._keep_pinging(self._names.take(name), settings, command, ping[1])
            return
        name = self._names.take(name)
        try:
            command = self._wrap(name, command)
        except wrapping.Unwrappable as why:
            self.imported.left_alone += 1
            self._note(f"is left unwrapped and is not watched, as {why}")
        else:
            self._add_wrapped(name, settings, command, f"{times} {command}")

    def _keep_wrapped(self, name: str, settings: dict[str, object], command: str) -> None:
        if name in self._names:
            raise ValueError(f"{name} is the name of an earlier job")
        self._add_wrapped(self._names.take(name), settings, command, None)

    def _add_wrapped(
        self, name: str, settings: dict[str, object], command: str, line: str | None
    ) -> None:
        before = re.split(r" run (?:(?!--not-due)\S+ ){1,20}?-- ", command)[0]
        if settings and (delay := self._delay + _sleep_in(before)):
            settings["grace"] = as_setting(GRACE + delay)
        if "--per-host" in command:
            settings["per_host"] = True
        if re.search("--overlap[ =]allow", command):
            settings["overlap"] = "allow"
        self.imported.jobs.append(Job(self.place, name, settings, line))

    def _keep_pinging(self, name: str, settings: dict[str, object], command: str, id: str) -> None:
        self._note("pings a monitor already, so it is not wrapped: point its URL at /ping")
        if wrapping.is_guarded(command):
            self._note("may not ping when its condition says no, so it gets no schedule")
            settings = {}
        elif settings:
            settings["grace"] = as_setting(PING_GRACE + self._delay + _sleep_in(command))
            self._note("its grace must cover the job's run time: raise it if the job takes longer")
        self.imported.jobs.append(Job(self.place, name, settings | {"ping_id": id}, None))

    def _timing(self, schedule: str) -> dict[str, object]:
        if schedule.lower() == "@reboot":
            self._note("@reboot has no schedule, so a run that never starts is not noticed")
            return {}
        if calendars.looks_like_one(schedule):
            raise ValueError("does not begin with five time fields")
        if problem := schedule_problem(schedule):
            # Without the text, which may be the start of a command and hold a secret.
            raise ValueError(f"its first fields are {problem}")
        if interval := interval_of(schedule):
            return {"every": as_setting(interval)}
        if "#" in schedule:
            self._note('Debian\'s cron ignores "#" in a weekday and runs the job every week')
        return {"schedule": schedule, "timezone": self._zone}

    def _wrap(self, name: str, command: str) -> str:
        # cron cuts the line at the first bare "%" and feeds the rest to the command as input.
        found = _BEFORE_PERCENT.match(command)
        head = found[0] if found else ""
        if head != command:
            self._note('cron ends the command at "%"; if that is not meant, write "\\%"')
        # cron runs the line on every host that has it, and also while the last run is going.
        call = f"{self._headway} run {name} --per-host".replace("%", r"\%")
        shell = shlex.quote(self._shell).replace("%", r"\%")
        wrapper = wrapping.Wrapper(call, " --overlap=allow", shell)
        wrapped = wrapping.wrap(head, wrapper) + command[len(head) :]
        if len(wrapped) > DEBIAN_COMMAND >= len(command):
            raise wrapping.Unwrappable("it would be too long for Debian's cron; use a script")
        for note in dict.fromkeys(wrapper.notes):
            self._note(note)
        return wrapped


def _sleep_in(command: str) -> float:
    """The longest that the command's sleeps may take, in whole minutes, if they are random too."""
    total = 0.0
    for length in _SLEEP.findall(
        re.sub(r"\$\([^()]*\)", lambda m: m[0].replace("|", " "), command)
    ):
        numbers = [float(each) for each in re.findall(r"\d{1,9}(?:\.\d+)?", length)[:9]]
        unit = re.search(r"[\d)\]}`]([mhd])\b", length)
        most = math.prod(filter(None, numbers)) if "*" in length else sum(numbers)
        total += most * {"m": 60, "h": 3600, "d": 86400}.get(unit[1] if unit else "", 1)
        total += 0 if numbers else UNKNOWN_SLEEP
    return 60.0 * math.ceil(total / 60)


def _name_from(command: str) -> str:
    """The first word that says what the job is: not `cd`, an interpreter, a lock or a flag."""
    for step in re.split(r"&&|\|\||;", command):
        step = _CONTAINER.sub(" ", step)
        if fetched := _FETCHED.search(step):
            step = fetched[1]
        words = re.sub(
            r"[\"'(){}]|\bsudo +-u *\S+|\bsu +(- +)?\w\S*", " ", re.split(r"\d?>|[<|%]", step)[0]
        ).split()
        for word in words:
            if _PRELUDES.fullmatch(word):
                break
            program = re.sub(r"\.(sh|py|rb|pl|php|js)$", "", word.rstrip("/").rpartition("/")[2])
            if word[0] == "-" or "=" in word or word.endswith(".lock"):
                continue
            if slug(program) and not _NOT_THE_JOB.fullmatch(program):
                folder = word.rstrip("/").rpartition("/")[0].rpartition("/")[2]
                return slug(f"{folder}-{program}" if program in ("cron", "main") else program)
    return "job"
