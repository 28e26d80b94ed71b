"""Which steps of a shell line may run, and whose status the line ends with."""

import shlex
from collections.abc import Sequence

from headway.crons.importing import roles
from headway.crons.importing.launchers import gate_at, script_at
from headway.crons.importing.roles import Role
from headway.crons.importing.shell_syntax import Command, Step, parse


def start_of_chain(steps: Sequence[Step], n: int) -> int:
    while steps[n].before in ("&&", "||"):
        n -= 1
    return n


def extent(steps: Sequence[Step], found: Sequence[Role], first: int, last: int) -> tuple[int, int]:
    """The fewest steps round the jobs that mean the same as one command."""
    inside = steps[first + 1 : last + 1]
    is_chain = steps[first].before != "||" and all(step.before == "&&" for step in inside)
    if is_chain and Role.SETUP not in found[first:last]:
        return first, last
    return (first if is_chain and last + 1 == len(steps) else start_of_chain(steps, first)), len(
        steps
    ) - 1


def may_reach(steps: Sequence[Step], found: Sequence[Role], guard: int, ok: bool, job: int) -> bool:
    """Whether the job may run once that guard has passed, or has not."""
    outcomes = {ok}
    for n in range(guard + 1, job + 1):
        skipping = {each for each in outcomes if steps[n].before == ("||" if each else "&&")}
        runs = bool(outcomes - skipping)
        if n == job:
            return runs
        results = {Role.GUARD: {True, False}, Role.EXIT: set()}.get(found[n], {True})
        outcomes = skipping | (results if runs else set())
    return False


def is_plain(steps: Sequence[Step], found: Sequence[Role]) -> bool:
    """Whether the shell's status says if all the work was done."""
    for step, role in zip(steps, found, strict=True):
        command = step.stages[0]
        is_passed_on = step.after == "&&" or (step is steps[-1] and step.after != "&")
        if role is Role.GUARD or step.negated or len(step.stages) > 1:
            return False
        if role is Role.WORK and (not is_passed_on or command.kind in ("if", "loop")):
            return False
        if roles.may_find_nothing(command) or gate_at(command) or hides_its_status(command):
            return False
        if not all(is_plain(part, roles.roles_of(part)) for part in command.parts):
            return False
    # What follows a failed job, or stands in for it, would have the last word.
    first_work = found.index(Role.WORK) if Role.WORK in found else len(steps)
    return all(step.before == "&&" for step in steps[first_work + 1 :])


def hides_its_status(command: Command) -> bool:
    try:
        if at := script_at(command):
            steps = parse(" ".join(shlex.split(command.call[at].text)))
            return not is_plain(steps, roles.roles_of(steps))
    except ValueError:
        pass
    return False


def may_end_in_a_no(steps: Sequence[Step], found: Sequence[Role]) -> bool:
    """Whether a test or a `grep` may have the last word."""
    parts = [part for step in steps for part in step.stages[-1].parts]
    return (
        Role.GUARD in found
        or any(roles.may_find_nothing(step.stages[-1]) for step in steps)
        or any(may_end_in_a_no(part, roles.roles_of(part)) for part in parts)
    )
