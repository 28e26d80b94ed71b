"""What each step of a crontab line is there for, as far as the names of its programs tell."""

import re
from collections.abc import Sequence
from enum import Enum

from headway.crons.importing.shell_syntax import Command, Step


class Role(Enum):
    WORK = "the job itself"
    REMARK = "a log line, a message about the job, or tidying after it"
    GUARD = "a test that says whether there is anything to do"
    SETUP = "such as a change of folder"
    EXIT = "the end of the line"


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_GREPS = _names("grep egrep fgrep zgrep rg")
_TESTS = _GREPS | _names(
    "test [ [[ (( let expr pgrep pidof mountpoint findmnt which type hash cmp diff ping nc "
    "on_ac_power systemd-ac-power pg_isready"
)
_PROBES = _TESTS | _names(
    "ps date cal ncal ip ifconfig mount hostname echo printf cat df ls who ss netstat lsof uptime "
    "systemctl service crm_mon pcs redis-cli"
)
_LOOK_UPS = _names("pwd whoami id uname basename dirname seq shuf head tail wc stat nproc")
_TEST_CALL = re.compile(
    r"command -[vV] |kill -0 |systemctl .*\bis-|service \S+ status|(is|has|should|if|only)[-_]|"
    r"\S*(is|if|check)[-_]?(leader|master|primary)|(python|perl|ruby|php)\S* -[cer] .*\bexit\b"
)
_KEEPS_STATE = _names(
    ". source eval set trap alias read shopt declare conda mamba nvm rvm workon module pyenv"
)
_SETUP = _KEEPS_STATE | _names("cd pushd popd export unset umask ulimit renice sleep mkdir")
_SLEEPS = re.compile(r"(python|perl|ruby)\S* -[ce] .{0,40}\bsleep\b[^;]*$")
_SILENT = _names("echo printf logger true :")
_MAILERS = _names("mail mailx sendmail mutt msmtp s-nail")
_AFTERTHOUGHTS = _SILENT | _MAILERS | _names("date touch rm rmdir")
_NOTIFIER = re.compile(r"curl|wget|false|.*(notif|alert|slack|ntfy|pager|apprise|telegram).*")
_FILTERS = _GREPS | _MAILERS | _names("tee logger ts systemd-cat head tail cat sed wc ifne")
_PREFIXES = _names("stdbuf unbuffer busybox env nice ionice timeout sudo")
_FEEDERS = _names("echo printf yes")
_NOTHING_FOUND = _GREPS | _names("diff cmp pgrep pkill killall")
_BUILT_IN = _SETUP | _SILENT | _TESTS | _names("exec time command builtin exit false kill wait pwd")
_NO_FUNCTION = re.compile(
    r"(python|php|ruby|perl|node)[\d.]*|bundle|rake|rails|django-admin|flask|celery|npm|yarn|java|"
    r"poetry|uv|pipenv|docker|env|nice|ionice|timeout|flock|curl|rsync|make|sh|bash|\$.*|.*/.*"
)


def program(command: Command) -> str:
    """Without its folder. Empty for a compound command, or one that only assigns."""
    if command.kind != "simple" or not command.call:
        return ""
    words = [word.text.rpartition("/")[2] for word in command.call]
    if words[0] in _PREFIXES:
        started = next((word for word in words[1:] if not re.match(r"-|\d|\w+=", word)), "")
        if started in _FILTERS | _TESTS:
            return started
    return re.split(r"(?<=\[\[|\(\()", command.call[0].text.strip("\"'\\"))[0].rpartition("/")[2]


def _said(command: Command) -> str:
    return " ".join([program(command), *(word.text for word in command.call[1:])])


def keeps_state(step: Step) -> bool:
    """Whether it leaves variables, functions or options that a new shell would not have."""
    command = step.stages[0]
    if command.kind == "simple":
        return program(command) in _KEEPS_STATE or bool(command.words and not command.call)
    return any(keeps_state(each) for part in command.parts for each in part)


def hides_a_job(step: Step) -> bool:
    """Whether it sources a file, or has a substitution that does more than look something up."""
    for stage in step.stages:
        text = " ".join(word.text for word in stage.words)
        called = re.findall(r"(?:\$\((?!\()|[ =\"]`) *(?:\S*/)?([\w.-]+)", text)
        if program(stage) in (".", "source", "eval") or set(called) - _PROBES - _LOOK_UPS:
            return True
    return False


def moves(step: Step) -> bool:
    """Whether it changes the folder."""
    return program(step.stages[0]) in ("cd", "pushd", "popd")


def needs_no_shell(command: Command, *, sourced: bool) -> bool:
    """Whether it surely names a program. A file that was sourced may have defined functions."""
    if not program(command) or command.call[0].text in _BUILT_IN:
        return False
    return not sourced or _NO_FUNCTION.fullmatch(command.call[0].text.strip("\"'")) is not None


def may_find_nothing(command: Command) -> bool:
    """Whether its status 1 is an answer, and no failure."""
    return program(command) in _NOTHING_FOUND


def is_quiet_grep(command: Command) -> bool:
    return program(command) in _GREPS and bool(
        re.search(r" -(\w*q|-quiet|-silent)", _said(command))
    )


def may_stop_reading(command: Command) -> bool:
    return program(command) in ("head", "sed") or is_quiet_grep(command) or " -m" in _said(command)


def working_stages(step: Step) -> range:
    """Those of a pipeline that are left without an `echo` that feeds it and its last filters."""
    names = [program(stage) for stage in step.stages]
    end = len(names)
    while end > 1 and names[end - 1] in _FILTERS:
        end -= 1
    if names[0] not in _FEEDERS:
        return range(end)
    if end == 1 and names[-1] in _MAILERS:
        return range(len(names) - 1, len(names))
    return range(min(1, end - 1), end)


def roles_of(steps: Sequence[Step], *, decides: bool = False, failed: bool = False) -> list[Role]:
    """`decides` says that the last status is tested, and `failed` that these follow a failure."""
    roles: list[Role] = []
    for step in steps:
        is_tested = step.after in ("&&", "||") or (decides and step is steps[-1])
        follows = step.before if Role.WORK in roles else None
        roles.append(_role(step, is_tested, "||" if failed else follows))
    return roles


def _role(step: Step, is_tested: bool, follows: str | None) -> Role:
    """`follows` is the operator before it, if work has come before that."""
    first, last = step.stages[0], step.stages[-1]
    if first.parts and first is last:
        inner = [
            role
            for n, part in enumerate(first.parts)
            for role in roles_of(
                part, decides=is_condition(first, n) or is_tested, failed=follows == "||"
            )
        ]
        leading = (Role.WORK, Role.EXIT, Role.REMARK, Role.GUARD, Role.SETUP)
        return next(role for role in leading if role in inner)
    name = program(first)
    is_test = (name in _PROBES and program(last) in _TESTS) or _TEST_CALL.match(_said(first))
    if is_tested and is_test:
        return Role.GUARD
    if first is last and first.kind == "simple":
        is_bare = not first.call or _said(first) == "exec"
        if is_bare or name in _SETUP or _SLEEPS.match(_said(first)):
            return Role.SETUP
        if name == "exit":
            return Role.EXIT
    is_about_job = follows == "||" or (follows and any("$?" in word.text for word in first.words))

    def is_remark(name: str) -> bool:
        if follows == "&&":  # The line would fail with it, so it counts unless it cannot fail.
            return name in _SILENT
        if follows is None:
            return name in _SILENT or name == "date"
        return name in _AFTERTHOUGHTS or bool(is_about_job and _NOTIFIER.fullmatch(name))

    rest = [program(stage) for stage in step.stages[1:]]
    is_source = is_remark(name) or (follows == "||" and name in ("cat", "tail"))
    if is_source and all(each in _FILTERS or is_remark(each) for each in rest):
        return Role.REMARK
    return Role.WORK


def is_condition(command: Command, part: int) -> bool:
    return command.kind == "if" and part % 2 == 0 and part + 1 < len(command.parts)
