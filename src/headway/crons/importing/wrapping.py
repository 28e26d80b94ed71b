"""Puts `headway run` into a shell line, so that the line does the same and the result is the job's.

The wrapper goes round the job alone. Guards, redirections, filters and handlers stay outside it,
where the same shell carries them out as before.
"""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from headway.crons.importing import flow, roles
from headway.crons.importing.launchers import LAUNCHERS, SHELLS, gate_at, script_at
from headway.crons.importing.roles import Role
from headway.crons.importing.shell_syntax import BadSyntax, Command, Step, parse

# 141 is SIGPIPE: the stage that stopped reading has a status of its own.
_NOTE_FAILURE = 'note_failure() { [ $1 = 141 ] || echo $1 >>"$HEADWAY_FAILURE"; return $1; }; '
_PLAIN_PATH = r"((?:~/|\$HOME/)?[\w./][\w./+-]*)"
_ERROR_LOG = re.compile(rf">> *{_PLAIN_PATH} 2>&1|[2&]>> *{_PLAIN_PATH}(?: |$)")

Edit = tuple[int, int, str]
"""Text to put in place of a stretch of the line."""


class Unwrappable(Exception):
    """No result could be trusted. The message can follow `as`."""


class _NeedsState(Exception):
    """A new shell is needed, and would lack what the steps before it have set."""


@dataclass(frozen=True)
class Wrapper:
    call: str
    """Such as `headway run NAME --per-host`."""
    options: str
    """Those that only a real run needs."""
    shell: str
    notes: list[str] = field(default_factory=list)


def wrap(line: str, wrapper: Wrapper) -> str:
    """Raises Unwrappable."""
    if not SHELLS.fullmatch(wrapper.shell.rpartition("/")[2]):
        wrapper.notes.append("SHELL is no POSIX shell, so the result is that of the whole line")
        return _Line(line, wrapper).in_shell(line)
    try:
        steps = parse(line)
    except BadSyntax:
        wrapper.notes.append(
            "its syntax is not understood, so the result is that of the whole line"
        )
        return _Line(line, wrapper).in_shell(line)
    return _Line(line, wrapper).rewritten(steps, has_state=False)


def job_of(line: str) -> str:
    """The first command that is part of the job itself, to name it by."""
    try:
        steps = parse(line)
    except BadSyntax:
        return line
    while Role.WORK in (found := roles.roles_of(steps)):
        step = steps[found.index(Role.WORK)]
        command = step.stages[roles.working_stages(step).start]
        if not command.parts:
            return " ".join(word.text for word in command.words)
        steps = [step for part in command.parts for step in part]
    return line


def is_guarded(line: str) -> bool:
    try:
        return Role.GUARD in roles.roles_of(parse(line)) or line.startswith("if ")
    except BadSyntax:
        return False


def _applied(text: str, edits: Sequence[Edit], start: int = 0, end: int | None = None) -> str:
    pieces = []
    for first, last, new in sorted(edits, key=lambda edit: edit[:2]):
        pieces += [text[start:first], new]
        start = last
    return "".join([*pieces, text[start:end]])


class _Line:
    def __init__(self, text: str, wrapper: Wrapper) -> None:
        self._text, self._wrapper = text, wrapper
        self._job = Role.WORK
        self._not_due = f"{wrapper.call} --not-due"

    def rewritten(self, steps: list[Step], *, has_state: bool) -> str:
        # Where there is nothing else, an `echo` is the job.
        found = roles.roles_of(steps)
        _refuse_if_job_is_hidden(steps, found)
        if Role.WORK not in found:
            if Role.REMARK not in found:
                return self._whole(has_state)
            self._job = Role.REMARK
        if len(steps) == 1 and self._is_bare(steps[0]) and not has_state:
            return self._whole(has_state)
        return _applied(self._text, self._list(steps, has_state))

    def _whole(self, has_state: bool) -> str:
        if has_state:
            raise _NeedsState
        return self.in_shell(self._text)

    def _is_bare(self, step: Step) -> bool:
        command = step.stages[0]
        is_special = roles.may_find_nothing(command) or script_at(command) or gate_at(command)
        is_alone = len(step.stages) == 1 and not step.negated and step.after == ";"
        return is_alone and command.kind == "simple" and not (command.redirections or is_special)

    def _run(self, options: str = "") -> str:
        return f"{self._wrapper.call}{self._wrapper.options}{options} --"

    def in_shell(self, script: str, options: str = "") -> str:
        return f"{self._run(options)} {self._wrapper.shell} -c {shlex.quote(script)}"

    def _list(self, steps: list[Step], has_state: bool, *, decides: bool = False) -> list[Edit]:
        found = roles.roles_of(steps, decides=decides)
        jobs = [n for n, role in enumerate(found) if role is self._job]
        first, last = jobs[0], jobs[-1]
        if len(jobs) > 1 and any(step.after == "&" for step in steps[first : last + 1]):
            raise Unwrappable("it starts several jobs side by side; give each a line of its own")
        sets_state = any(map(roles.keeps_state, steps[:first]))
        try:
            if first == last:
                edits = self._pipeline(steps[first], has_state or sets_state)
            elif has_state or sets_state:
                raise _NeedsState
            else:
                first, last = flow.extent(steps, found, first, last)
                edits = [self._together(steps[first : last + 1], found[first : last + 1])]
        except _NeedsState:
            if has_state:
                raise
            first = flow.start_of_chain(steps, [*map(roles.keeps_state, steps), True].index(True))
            edits = [self._together(steps[first:], found[first:])]
        return edits + self._guards(steps, found, first)

    def _guards(self, steps: list[Step], found: list[Role], job: int) -> list[Edit]:
        """Each guard that turns the job away says so, or the slot would be missed."""
        edits = []
        for n, step in enumerate(steps[:job]):
            if found[n] is not Role.GUARD:
                continue
            passes, fails = (flow.may_reach(steps, found, n, ok, job) for ok in (True, False))
            if passes != fails:
                turn, status = ("||", "false") if passes else ("&&", "true")
                edits += _around(step, "{ ", f" {turn} {{ {self._not_due}; {status}; }}; }}")
        if edits:
            self._note_guard()
        return edits

    def _note_guard(self) -> None:
        self._wrapper.notes.append(
            "has a condition: when that says no, the slot counts as met and no run is recorded"
        )

    def _pipeline(self, step: Step, has_state: bool) -> list[Edit]:
        _refuse_if_unclear(step)
        working = roles.working_stages(step)
        stages, filters = step.stages[working.start : working.stop], step.stages[working.stop :]
        options = " --ok-status=141" * any(map(roles.may_stop_reading, filters))
        if len(stages) == 1:
            return self._command(stages[0], options, has_state)
        if has_state:
            raise _NeedsState
        inner = Step(";", stages, stages[0].start)
        return [self._together([inner], [self._job], options)]

    def _command(self, command: Command, options: str, has_state: bool) -> list[Edit]:
        if command.kind == "group":
            return self._list(command.parts[0], has_state)
        if command.kind == "if":
            return self._branch(command, has_state)
        if command.kind == "loop":
            self._check_loop(command)
        if (edits := self._within(command)) is not None:
            return edits
        options += " --ok-status=1" * roles.may_find_nothing(command)
        if gate := gate_at(command):
            at = command.call[gate].start
            return self._past_gate(command, (at, at, f"{self._run(options)} "))
        script = " ".join(word.text for word in command.words)
        # In a new shell, what a substitution prints as errors would be redirected too.
        substitutes = bool(command.redirections) and ("$(" in script or "`" in script)
        if (has_state or substitutes) and roles.needs_no_shell(command, sourced=has_state):
            at = command.call[0].start
            return [(at, at, f"{self._run(options)} ")]
        if has_state:
            raise _NeedsState
        outside = [redirection.text for redirection in command.redirections]
        return [(command.start, command.end, " ".join([self.in_shell(script, options), *outside]))]

    def _past_gate(self, command: Command, edit: Edit) -> list[Edit]:
        self._wrapper.notes.append(
            "gives way while its lock is held, which counts as neither a miss nor a failure: "
            "set max_runtime to hear of a run that hangs"
        )
        return [*_around(command, f"{{ {self._not_due}; ", "; }"), edit]

    def _branch(self, command: Command, has_state: bool) -> list[Edit]:
        parts = command.parts
        with_job = [
            n
            for n, part in enumerate(parts)
            if self._job in roles.roles_of(part, decides=roles.is_condition(command, n))
        ]
        if len(parts) > 3 or (with_job != [0] and 0 in with_job):
            raise Unwrappable("it is not clear which part of its `if` is the job")
        has_state |= with_job != [0] and any(map(roles.keeps_state, parts[0]))
        edits = [e for n in with_job for e in self._list(parts[n], has_state, decides=n == 0)]
        if with_job in ([1], [2]):
            self._note_guard()
            if len(parts) == 2:
                at = command.words[0].end - len("fi")
                return [*edits, (at, at, f"else {self._not_due}; true; ")]
            at = parts[3 - with_job[0]][0].start
            edits.append((at, at, f"{self._not_due}; "))
        return edits

    def _check_loop(self, command: Command) -> None:
        body = command.words[0].text.partition(" do ")[2]
        if not body or re.search(r"\||(\[|\btest\b|grep\b).*&&", body):
            raise Unwrappable("the status of its loop or `case` may not be the job's; use a script")
        self._wrapper.notes.append("has a loop, whose result is that of its last turn alone")

    def _within(self, command: Command) -> list[Edit] | None:
        """For `sh -c SCRIPT` and its kin. None if the wrapper can go round all of it."""
        if not (at := script_at(command)):
            return None
        word, before = command.call[at], [each.text for each in command.call[:at]]
        try:
            (script,) = shlex.split(word.text)
            steps = parse(script)
        except (ValueError, BadSyntax):
            return None
        is_plain, gate = flow.is_plain(steps, roles.roles_of(steps)), gate_at(command)
        if is_plain and "2>" not in script and "&>" not in script and gate != at - 1:
            return None
        names = [each.rpartition("/")[2] for each in before[gate:] if not re.match(r"-|\d", each)]
        shells = [name for name in names if name not in LAUNCHERS]
        is_literal = re.fullmatch(r"""('[^']*'|"[^"$`\\]*"|\\')+""", word.text)
        is_ours = len(shells) <= 1 and all(map(SHELLS.fullmatch, shells)) and (shells or gate)
        if is_literal and is_ours and word is command.call[-1]:
            shell = next((each for each in before[gate:] if each.endswith("sh")), None)
            inner = _Line(script, replace(self._wrapper, shell=shell or self._wrapper.shell))
            is_login = any(re.fullmatch(r"-\w*[li]\w*|--login", each) for each in before[gate:])
            try:
                text = shlex.quote(inner.rewritten(steps, has_state=is_login))
            except _NeedsState:
                pass
            else:
                edit = (word.start, word.end, text)
                return self._past_gate(command, edit) if gate else [edit]
        if is_plain and gate != at - 1:
            return None
        raise Unwrappable(
            "the status of the script after -c may not be the job's; use a script file"
        )

    def _together(self, steps: list[Step], found: list[Role], options: str = "") -> Edit:
        """Several steps as one run, in a shell of their own."""
        start, end = steps[0].start, steps[-1].end
        if steps[-1].after == "&":
            raise Unwrappable("its job goes on in the background, after other steps")
        if flow.is_plain(steps, found):
            edits, outside = _shared_log(steps)
            script = _applied(self._text, edits, start, end)
        else:
            edits, outside = self._marks(steps, found), []
            script = _NOTE_FAILURE + _applied(self._text, edits, start, end)
            options += " --failure-file" + " --ok-status=1" * flow.may_end_in_a_no(steps, found)
        if not outside:
            options += self._logs(steps)
        return start, end, " ".join([self.in_shell(script, options), *outside])

    def _logs(self, steps: list[Step]) -> str:
        """The options that keep what the steps append their errors to."""
        logs = []
        for stage in (stage for step in steps for stage in step.stages):
            written = " ".join(each.text for each in stage.redirections)
            log = _ERROR_LOG.search(written)
            path = log and re.sub(r"^\$HOME/", "~/", log[1] or log[2])
            if path and (path[0] in "/~" or not any(map(roles.moves, steps))):
                logs.append(path)
            elif re.search(r"2>|&>", written) and "/dev/null" not in written:
                self._wrapper.notes.append(
                    "redirects the errors of one step, so Headway will not have them: "
                    "put all steps in braces, and redirect those"
                )
        return "".join(f" --log {path}" for path in dict.fromkeys(logs) if path[:5] != "/dev/")

    def _marks(self, steps: list[Step], found: list[Role]) -> list[Edit]:
        """Each working command notes its own failure, as the shell keeps only the last status."""
        edits: list[Edit] = []
        for n, (step, role) in enumerate(zip(steps, found, strict=True)):
            if role is not self._job and not (role is Role.SETUP and step.after != ";"):
                continue
            _refuse_if_unclear(step)
            if step.after == "||" and n + 1 < len(steps):
                if found[n + 1] is Role.WORK:
                    raise Unwrappable("it is not clear which side of its || is the job")
                is_excused = roles.program(steps[n + 1].stages[0]) in ("true", ":")
                if is_excused and found.count(self._job) > 1:
                    continue
            for stage in (step.stages[at] for at in roles.working_stages(step)):
                edits += self._stage_marks(stage)
        return edits

    def _stage_marks(self, stage: Command) -> list[Edit]:
        if stage.kind == "loop":
            self._check_loop(stage)
        if gate_at(stage) or flow.hides_its_status(stage):
            raise Unwrappable("one of its steps may fail or succeed for reasons of its own")
        if stage.parts:
            parts = [part for n, part in enumerate(stage.parts) if not roles.is_condition(stage, n)]
            return [edit for part in parts for edit in self._marks(part, roles.roles_of(part))]
        return (
            [] if roles.may_find_nothing(stage) else _around(stage, "{ ", " || note_failure $?; }")
        )


def _around(inner: Step | Command, before: str, after: str) -> list[Edit]:
    return [(inner.start, inner.start, before), (inner.end, inner.end, after)]


def _refuse_if_job_is_hidden(steps: Sequence[Step], found: Sequence[Role]) -> None:
    """As in `out=$(job) || echo "$out"`, where the only command in sight runs after a failure."""
    if Role.WORK in found:
        is_hidden = any(
            not step.stages[0].call
            and roles.hides_a_job(step)
            and (step.after == "||" or Role.GUARD in found[n:])
            for n, step in enumerate(steps[: found.index(Role.WORK)])
        )
    elif Role.REMARK in found:
        first = found.index(Role.REMARK)
        is_handler = steps[first].before == "||" and found[first - 1] is not Role.GUARD
        is_hidden = is_handler or any(map(roles.hides_a_job, steps))
    else:
        is_hidden = Role.GUARD in found
    if is_hidden:
        raise Unwrappable("none of its commands is clearly the job; use a script")


def _refuse_if_unclear(step: Step) -> None:
    is_tested = step.after in ("&&", "||")
    if len(step.stages) > 1 and roles.is_quiet_grep(step.stages[-1]) and not is_tested:
        raise Unwrappable("it is not clear whether a match of its `grep -q` is good or bad")
    if step.negated and not is_tested:
        raise Unwrappable('its "!" turns the status round')


def _shared_log(steps: Sequence[Step]) -> tuple[list[Edit], list[str]]:
    """If all steps append to the same place, the edits that remove that, and the redirections."""
    commands = [step.stages[0] for step in steps]
    shared = [each.text for each in commands[0].redirections]
    is_log = all(
        re.fullmatch(r"[12]?(>>\s*[^$`\s]+|>\s*/dev/null|>&[12])", each) for each in shared
    )
    if not is_log or any([each.text for each in c.redirections] != shared for c in commands):
        return [], []
    return [(each.start, each.end, "") for c in commands for each in c.redirections], shared
