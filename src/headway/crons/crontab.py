"""Reads a crontab into crons' settings and wrapped lines."""

import re
import shlex
from dataclasses import dataclass, field

from headway.crons.schedule import schedule_problem, zone_problem

_VARIABLE = re.compile(r"([A-Za-z_]\w*)[ \t]*=[ \t]*(.*?)[ \t]*")
# A leading "-" tells cronie not to log the job.
_JOB = re.compile(r"(-?(@\S+|(?:\S+[ \t]+){4}\S+))[ \t]+(\S.*)")
_USER = re.compile(r"([\w.$@-]+)[ \t]+(\S.*)")
_TITLE = re.compile(r"#\s*(?:Ansible|Puppet Name|Name):\s*(.+)")
_BEFORE_PERCENT = re.compile(r"(?:\\.?|[^\\%])*")
_WRAPPED = re.compile(
    r"\bheadway run (?:--unreachable[ =]\w+ )?([A-Za-z0-9][\w.-]{0,99})", re.ASCII
)
_PING_ID = re.compile(
    r"(?:https?://\S{1,200}/|runitor\b.{0,200}-uuid[ =]|CHECK_UUID=)[\"']?"
    r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
)
_NOT_THE_JOB = re.compile(
    r"(?:ba|da|z)?sh|env|nice|ionice|nohup|timeout|flock|chronic|sudo|exec|bundle|runitor|"
    r"python[\d.]*|php[\d.]*|perl|ruby|node|manage|artisan|rake|run-parts|[\d.]+[smhd]?"
)
_PRELUDES = {"cd", "test", "[", "command", "source", ".", "sleep", "export", "umask"}
LONGEST_LINE = 10_000
DEBIAN_COMMAND = 998


@dataclass
class Job:
    number: int
    name: str
    settings: dict[str, str]
    line: str | None
    """What to put in the crontab instead; None if the line can stay."""


@dataclass
class Crontab:
    jobs: list[Job] = field(default_factory=list)
    faults: list[tuple[int, str]] = field(default_factory=list)
    """The lines that were left out, and why."""
    notes: list[tuple[int, str]] = field(default_factory=list)


def names_root(text: str) -> bool:
    """Whether a job begins with "root", which is a user and no command."""
    jobs = (_JOB.fullmatch(line.strip()[:LONGEST_LINE]) for line in text.split("\n"))
    return any(job and job[1][0] != "#" and job[3].split()[0] == "root" for job in jobs)


def read_crontab(text: str, *, system: bool, zone: str, headway: str) -> Crontab:
    """`system` crontabs name a user before each command. `headway` is how to call Headway."""
    reader = _Reader(system, zone, headway)
    for number, line in enumerate(text.split("\n"), 1):
        reader.number = number
        try:
            reader.take(line.strip())
        except ValueError as error:
            reader.crontab.faults.append((number, str(error)))
    return reader.crontab


class _Reader:
    def __init__(self, system: bool, zone: str, headway: str) -> None:
        self.crontab = Crontab()
        self.number = 0
        self._system, self._headway = system, headway
        self._host_zone = self._zone = zone
        self._shell = "/bin/sh"
        self._title: str | None = None
        self._names: set[str] = set()
        self._repeats: dict[str, int] = {}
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
        self.crontab.notes.append((self.number, message))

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
        elif name == "RANDOM_DELAY":
            self._note("RANDOM_DELAY makes jobs start late: give those below a longer grace")

    def _job(self, line: str, title: str | None) -> None:
        if "\ufffd" in line or re.search(r"[\x00-\x08\x0b-\x1f\x7f]", line):
            raise ValueError("is not plain UTF-8 text")
        if not (job := _JOB.fullmatch(line)):
            raise ValueError("is neither NAME=value nor five time fields and a command")
        times, schedule, command = job[1], " ".join(job[2].split()), job[3]
        settings = self._timing(schedule)
        if self._system:
            if not (user := _USER.fullmatch(command)):
                raise ValueError("a system crontab needs a user and then a command")
            times, command = f"{times} {user[1]}", user[2]
        elif re.match(r"[*?]\s", command):
            raise ValueError("has more than five time fields")
        times = " ".join(times.split())
        if wrapped := _WRAPPED.search(command):
            if wrapped[1] in self._names:
                raise ValueError(f"{wrapped[1]} is the name of an earlier job")
            self._add(wrapped[1], settings, None)
            return
        name = self._unused(_slug(title or "") or _name_from(command))
        if (ping := _PING_ID.search(command)) and ping[1] not in self._ping_ids:
            self._ping_ids.add(ping[1])
            self._note("pings a monitor already, so it is not wrapped: point its URL at /ping")
            self._add(name, settings | {"ping_id": ping[1]}, None)
        else:
            self._add(name, settings, f"{times} {self._wrap(name, command)}")

    def _add(self, name: str, settings: dict[str, str], line: str | None) -> None:
        self._names.add(name)
        self.crontab.jobs.append(Job(self.number, name, settings, line))

    def _timing(self, schedule: str) -> dict[str, str]:
        if schedule.lower() == "@reboot":
            self._note("@reboot has no schedule, so a run that never starts is not noticed")
            return {}
        if problem := schedule_problem(schedule):
            # Without the text, which may be the start of a command and hold a secret.
            raise ValueError(f"its first fields are {problem}")
        if "#" in schedule:
            self._note('Debian\'s cron ignores "#" in a weekday and runs the job every week')
        return {"schedule": schedule, "timezone": self._zone}

    def _wrap(self, name: str, command: str) -> str:
        # cron cuts the line at the first bare "%" and feeds the rest to the command as input.
        found = _BEFORE_PERCENT.match(command)
        head = found[0] if found else ""
        if head != command:
            self._note('cron ends the command at "%"; if that is not meant, write "\\%"')
        call = f"{self._headway} run {name} -- {shlex.quote(self._shell)} -c".replace("%", r"\%")
        wrapped = f"{call} {shlex.quote(head)}{command[len(head) :]}"
        if len(wrapped) > DEBIAN_COMMAND:
            self._note("the wrapped command is too long for Debian's cron: move it into a script")
        return wrapped

    def _unused(self, name: str) -> str:
        candidate = name
        while candidate in self._names:
            self._repeats[name] = self._repeats.get(name, 1) + 1
            candidate = f"{name}-{self._repeats[name]}"
        return candidate


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", text.lower())[:60].strip("-_")


def _name_from(command: str) -> str:
    """The first word that says what the job is: not `cd`, an interpreter, a lock or a flag."""
    for step in re.split(r"&&|\|\||;", command):
        words = re.sub(r"[\"'(){}]", " ", re.split(r"\d?>|[<|%]", step)[0]).split()
        for word in words:
            if word in _PRELUDES:
                break
            program = re.sub(r"\.(sh|py|rb|pl|php|js)$", "", word.rstrip("/").rpartition("/")[2])
            if word[0] == "-" or "=" in word or word.endswith(".lock"):
                continue
            if _slug(program) and not _NOT_THE_JOB.fullmatch(program):
                return _slug(program)
    return "job"
