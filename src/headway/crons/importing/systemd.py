"""Reads systemd timers into crons' settings, and writes drop-ins that wrap their services."""

import re
import signal
from collections.abc import Mapping

from headway.crons.importing.jobs import Imported, Job, Names, as_setting, slug, wrapped_name
from headway.crons.importing.unit_files import Unit, parse_span
from headway.crons.schedule import schedule_problem

GRACE = 60.0
ACCURACY = 60.0
"""systemd's default for AccuracySec."""
_INTERVALS = ("OnUnitActiveSec", "OnUnitInactiveSec")
_TRIGGERS = ("OnCalendar", "OnBootSec", "OnStartupSec", "OnActiveSec", *_INTERVALS)
_YES = ("1", "yes", "y", "true", "t", "on")
_STATUSES = {"FAILURE": 1, "DATAERR": 65, "NOINPUT": 66, "UNAVAILABLE": 69, "TEMPFAIL": 75}


class _Unwrappable(Exception):
    pass


def service_of(name: str, timer: Unit) -> str:
    return timer.last("Unit") or f"{name.removesuffix('.timer')}.service"


def template_of(name: str) -> str:
    return re.sub(r"@.*\.", "@.", name)


def read_timers(units: Mapping[str, Unit], *, zone: str, headway: str, names: Names) -> Imported:
    imported = Imported("systemd units")
    timers: dict[str, list[Unit]] = {}
    for name, unit in units.items():
        if name.endswith(".timer"):
            timers.setdefault(service_of(name, unit), []).append(unit)
    for name, own in timers.items():
        service = units.get(name) or units.get(template_of(name))
        if service is None and len(timers) == 1:  # As after `cat job.timer other.service`.
            service = units.get("job.service")
        notes: list[str] = []
        try:
            jobs = _jobs(name, own, service, zone, headway, names, notes)
        except _Unwrappable as why:
            imported.left_alone += 1
            imported.note(name, f"is left unwrapped and is not watched, as {why}")
        except ValueError as error:
            imported.leave_out(name, error)
        else:
            imported.jobs += jobs
            imported.messages += [(name, note) for note in notes]
    imported.whole = "\n".join(f"{job.wrapped}\n" for job in imported.jobs if job.wrapped)
    return imported


def _jobs(
    name: str,
    timers: list[Unit],
    service: Unit | None,
    zone: str,
    headway: str,
    names: Names,
    notes: list[str],
) -> list[Job]:
    timing = _timing(timers, zone, notes)
    if "@." in name:
        raise ValueError(
            "a template has no runs of its own: name an instance, as in job@daily.timer"
        )
    if service is None:
        cron = names.take(_cron_name(name))
        by_hand = f"was not found: put `{headway} run {cron} --per-host --` before its command."
        notes.append("was not found, so it is not wrapped: give its file with the timer's")
        return [Job(name, cron, timing | {"per_host": True}, None, by_hand)]
    if not (commands := service.values("ExecStart")):
        raise ValueError("it has no ExecStart")
    if condition := _condition(service, *timers):
        notes.append(f"has {condition}, which may say no, so it gets no schedule")
        timing = {}
    if timing and service.values("ExecStartPre"):
        notes.append("has ExecStartPre: add the time that it takes to the grace")
    limits = _limits(service)
    if known := [each for each in map(wrapped_name, commands) if each]:
        named = [names.take(each) for each in known]
        drop_in = None
    else:
        _check(service, commands)
        named = [names.take(_cron_name(name)) for _ in commands]
        drop_in = _drop_in(name, service, named, headway)
    if len(named) > 1:
        notes.append("has several ExecStart lines: each is a cron, and the first has the schedule")
    remark = "has one more command, which is wrapped above."
    later = [Job(name, each, limits | {"per_host": True}, None, remark) for each in named[1:]]
    return [Job(name, named[0], timing | limits | {"per_host": True}, drop_in), *later]


def _cron_name(service: str) -> str:
    return slug(service.removesuffix(".service")) or "job"


def _drop_in(name: str, service: Unit, crons: list[str], headway: str) -> str:
    options = " ".join(["--per-host", *(f"--ok-status={n}" for n in _ok_statuses(service))])
    lines = [
        f"# {name}.d/headway.conf",
        "[Service]",
        "EnvironmentFile=-/etc/headway.env",
        "ExecStart=",
    ]
    for cron, line in zip(crons, service.values("ExecStart"), strict=True):
        command = line.lstrip("-:+!")
        prefix = line.removesuffix(command)
        lines.append(f"ExecStart={prefix}{headway} run {cron} {options} -- {command}")
    return "\n".join(lines)


def _timing(timers: list[Unit], zone: str, notes: list[str]) -> dict[str, object]:
    triggers = [each for timer in timers for each in timer.all(*_TRIGGERS)]
    calendar = "; ".join(" ".join(value.split()) for key, value in triggers if key == "OnCalendar")
    intervals = [parse_span(key, value) for key, value in triggers if key in _INTERVALS]
    grace = as_setting(GRACE + max(map(_delay, timers)))
    if calendar:
        if problem := schedule_problem(f"OnCalendar={calendar}"):
            raise ValueError(f"its OnCalendar is {problem}")
        return {"schedule": calendar, "timezone": zone, "grace": grace}
    if every := min(filter(None, intervals), default=None):
        return {"every": as_setting(every), "grace": grace}
    if not triggers:
        raise ValueError("its timer has neither OnCalendar nor an interval")
    notes.append(f"{triggers[0][0]} does not repeat, so a run that never starts is not noticed")
    return {}


def _delay(timer: Unit) -> float:
    accuracy = timer.span("AccuracySec")
    random = sum(timer.span(key) or 0 for key in ("RandomizedDelaySec", "RandomizedOffsetSec"))
    return random + (ACCURACY if accuracy is None else accuracy)


def _condition(*units: Unit) -> str | None:
    """One that may change from run to run. Those on a server and its setup do not."""
    for unit in units:
        for key in dict(unit.entries):
            varies = re.match(r"ExecCondition|Condition(Path|Directory|File|\w+Pressure)", key)
            if varies and not all(re.match(r"[|!]*/(etc|usr)/", each) for each in unit.values(key)):
                return key
    return None


def _limits(service: Unit) -> dict[str, object]:
    if service.last("Type") == "oneshot":
        given = service.all("TimeoutStartSec", "TimeoutSec")
    else:
        given = service.all("RuntimeMaxSec")
    limit = parse_span(*given[-1]) if given else None
    return {"max_runtime": as_setting(limit)} if limit else {}


def _check(service: Unit, commands: list[str]) -> None:
    """Refuse what would not run under the wrapper, or could not report."""
    if (kind := service.last("Type")) not in ("", "simple", "exec", "oneshot", "idle"):
        raise _Unwrappable(f"Type={kind} needs the job to be the service's main process")
    for key in ("RootDirectory", "RootImage", "WatchdogSec"):
        if service.last(key) not in ("", "0"):
            raise _Unwrappable(f"the wrapper may not run under {key}")
    families = " ".join(service.values("RestrictAddressFamilies"))
    has_inet = not families or ("AF_INET" in families.strip("~").split()) != ("~" in families)
    blocks = {
        "PrivateNetwork": service.last("PrivateNetwork").lower() in _YES,
        "IPAddressDeny": "any" in service.values("IPAddressDeny")
        and not service.last("IPAddressAllow"),
        "RestrictAddressFamilies": not has_inet,
        "SystemCallFilter": not _allows_usual_calls(service.values("SystemCallFilter")),
    }
    if block := next(filter(blocks.get, blocks), None):
        raise _Unwrappable(f"{block} would keep it from reaching Headway")
    if service.last("RemainAfterExit").lower() in _YES:
        raise _Unwrappable("RemainAfterExit keeps its timer from starting it again")
    for command in commands:
        if prefix := re.match(r"[-:+!]*([@|])", command):
            raise _Unwrappable(f'the prefix "{prefix[1]}" of ExecStart cannot be passed on')
        if ";" in re.sub(r"""'[^']*'|"(\\.|[^"\\])*\"""", "x", command).split():
            raise _Unwrappable('one ExecStart has several commands; give each a line, without ";"')


def _allows_usual_calls(filters: list[str]) -> bool:
    denied = " ".join(each for each in filters if each.startswith("~"))
    is_allowed = not filters or filters[0].startswith("~") or "@system-service" in " ".join(filters)
    return is_allowed and not re.search(r"@(network-io|process|ipc|signal)", denied)


def _ok_statuses(service: Unit) -> list[int]:
    statuses = []
    for word in " ".join(service.values("SuccessExitStatus")).split():
        number = getattr(signal.Signals, f"SIG{word.removeprefix('SIG')}", None)
        status = int(word) if word.isdecimal() else _STATUSES.get(word) or (number and 128 + number)
        if status is None or status > 255:
            raise _Unwrappable(f"SuccessExitStatus={word[:20]} is not known; write it as a number")
        statuses += [status] * bool(status)
    return statuses
