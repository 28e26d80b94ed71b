"""From a table's roles and sample to its settings: what each status or column means."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from headway.sources.sql.conditions import spelt
from headway.sources.sql.discovery import words
from headway.sources.sql.discovery.roles import Roles, Sample, instant
from headway.sources.sql.settings import Columns, Conditions, SqlSettings, States, Values, value_key


class Mapping(NamedTuple):
    settings: SqlSettings
    doubt: str = ""
    """Why it is only a guess, as a clause."""


def map_table(url: str, roles: Roles, statuses: list[object]) -> Mapping:
    """`statuses` are the values that the status column has or allows."""
    of, states, conditions = dict(roles.of), States(), dict[str, str]()
    if "status" in of:
        states, doubt = _states(roles, statuses)
        if statuses and not any(map(words.state_meant_by, statuses)):
            # Codes that no row has yet cannot be mapped, but the times will tell.
            mapped = {state for state, values in _by_state(states) if values}
            conditions = {k: v for k, v in _ends(roles).items() if k not in mapped}
            if "dead" in mapped:  # Its rows have a finishing time too.
                conditions.pop("done", None)
        if "updated_at" in of:
            of.setdefault("finished_at", of["updated_at"])
    else:
        conditions = _ends(roles) | _running(roles)
        doubt = _doubt_without_status(roles, conditions)
        if "finished_at" not in of and "is_done" in of and "updated_at" in of:
            of["finished_at"] = of["updated_at"]
    if not of.keys() & {"enqueued_at", "run_at"}:
        of["enqueued_at"] = of.get("updated_at") or roles.times[0]
        doubt = doubt or "no column is sure to say when a row was added"
    # A role that has no column is turned off only where the default would be wrong.
    real = {column.lower() for column in roles.table.columns}
    unused = {r: "" for r in Columns.__struct_fields__ if r in real or r == "enqueued_at"}
    if "status" not in of and not conditions:
        unused["status"] = ""
    columns = unused | {role: of[role] for role in Columns.__struct_fields__ if role in of}
    settings = SqlSettings(
        kind="sql",
        url=url,
        table=roles.table.full_name,
        columns=Columns(**columns),
        states=states,
        conditions=Conditions(**conditions),
    )
    return Mapping(settings, doubt)


def _by_state(states: States) -> Iterable[tuple[str, Values | None]]:
    """None for a state that is left at its default."""
    for state in States.__struct_fields__:
        values = getattr(states, state)
        yield state, None if values == getattr(States(), state) else values


def _states(roles: Roles, statuses: list[object]) -> tuple[States, str]:
    meanings = {value: words.state_meant_by(value) for value in statuses}
    has_words = any(meanings.values()) or not statuses
    usual = {state: names.split() for state, names in words.USUAL_STATES.items()}
    if any(state == "dead" and re.search(words.FINAL, _word(v)) for v, state in meanings.items()):
        usual["dead"].remove("failed")
        usual["retrying"].append("failed")
        meanings |= {value: "retrying" for value in statuses if _word(value) == "failed"}
    if "run_at" not in roles.of:  # Nothing would say when such a row is due.
        usual["pending"].remove("scheduled")
        statuses = [value for value in statuses if _word(value) not in ("scheduled", "delayed")]
    doubt = _infer(roles, statuses, meanings)
    is_coded = roles.table.columns[roles.of["status"]] == "int"
    if is_coded and not statuses:
        meanings[0], statuses, has_words = "pending", [0], False
        doubt = "it has no rows to show what its status codes mean"
    chosen: dict[str, Values] = {}
    for state, names in usual.items():
        seen = [v if isinstance(v, int) else value_key(v) for v in statuses if meanings[v] == state]
        # While no row is in this state, be ready for any of its names.
        if has_words and (state == "dropped" or seen in ([], ["scheduled"])):
            taken = {value_key(value) for value in statuses if meanings[value]}
            seen += [name for name in names if name not in taken]
        if seen and (state != "dropped" or len(seen) > len(names) or not has_words):
            chosen[state] = seen[0] if len(seen) == 1 else tuple(seen)
    return States(**chosen), doubt


def _infer(roles: Roles, statuses: list[object], meanings: dict[object, str | None]) -> str:
    """Give unfamiliar statuses the meaning that their rows' times suggest. Returns any doubt."""
    unknown = [v for v in statuses if not meanings[v] and not re.search(words.HELD, _word(v))]
    has_words = any(meanings.values())
    untouched = []
    for value in sorted(unknown, key=lambda v: (isinstance(v, int) and v < 0, str(v).zfill(9))):
        rows = [row for row in roles.sample if row.get(roles.of["status"]) == value]
        state = _state_of_rows(roles, rows) if rows else None
        if state == "pending":
            # A job that was called off looks like one that waits, but waiting comes first among
            # codes, and among words it is the latest rows that wait.
            is_code = isinstance(value, int) and not has_words
            lowest = min((v for v in statuses if isinstance(v, int) and v >= 0), default=None)
            if value == lowest if is_code else _are_the_latest(roles, rows):
                untouched.append(value)
        elif state != "done" or not has_words or "done" not in meanings.values():
            meanings[value] = state  # Beside a word for success, another end may be no success.
    if "pending" in meanings.values() or not statuses or (has_words and not untouched):
        return ""
    if not untouched:
        return "no row shows which of its statuses means that a job waits"
    meanings[untouched[0]] = "pending"
    is_plain = len(untouched) == 1 or isinstance(untouched[0], int)
    can_tell = is_plain and roles.of.keys() & {"finished_at", "started_at", "owner", "attempts"}
    return "" if can_tell else "the meaning of its statuses is a guess"


def _are_the_latest(roles: Roles, rows: Sample) -> bool:
    """Or the table shows no work done since they came."""
    added = roles.of.get("enqueued_at") or roles.of.get("run_at", "")
    first = min(instant(row.get(added)) or 0 for row in rows)
    later = [row for row in roles.sample if (instant(row.get(added)) or 0) > first]
    return sum(row not in rows for row in later) <= len(rows)


def _state_of_rows(roles: Roles, rows: Sample) -> str | None:
    def share(*wanted: str) -> float:
        return sum(any(roles.is_set(role, row) for role in wanted) for row in rows) / len(rows)

    if share("dropped_at") > 0.9:
        return "dropped"
    if share("error", "failed_at") > 0.9:
        added, due = (roles.of.get(role, "") for role in ("enqueued_at", "run_at"))
        latest = max(instant(row.get(added)) or 0 for row in roles.sample)
        is_put_off = any((instant(row.get(due)) or 0) > latest + 1 for row in rows)
        return "retrying" if is_put_off and share("finished_at") < 0.1 else "dead"
    if share("finished_at") > 0.9:
        return "done"
    if share("finished_at") > 0.1:
        return None
    if share("started_at", "owner", "lease") > 0.9:
        return "running" if "finished_at" in roles.of else None
    is_tried = any((row.get(roles.of.get("attempts", "")) or 0) > 1 for row in rows)
    return None if is_tried and share("attempts") > 0.9 else "pending"


def _ends(roles: Roles) -> dict[str, str]:
    """The conditions for the states in which a job has ended."""
    of = roles.of
    done = _any(_is_set(roles, "finished_at"), _is_set(roles, "is_done"))
    unfinished = _all(_is_set(roles, "finished_at", False), _is_set(roles, "is_done", False))
    failed = _any(_is_set(roles, "failed_at"), _is_set(roles, "is_dead"))
    if failed and _goes_on_after_failing(roles):
        failed = ""
    if not failed and {"attempts", "max_attempts"} <= of.keys():
        idle = _is_set(roles, "owner", False)
        exhausted = f"{spelt(of['attempts'])} >= {spelt(of['max_attempts'])}"
        failed = _all(exhausted, f"{spelt(of['attempts'])} > 0", unfinished, idle)
        if done and not idle and "error" in of:
            failed = _all(exhausted, _is_set(roles, "error"), unfinished)
    elif not failed and "error" in of and not of.keys() & {"attempts", "run_at"}:
        # With no sign of retries, an error is final once the job has ended or begun.
        failed = _all(_is_set(roles, "error"), "" if "started_at" in of else done) if done else ""
    if done and "is_success" in of:
        failed = _any(failed, _all(done, f"{spelt(of['is_success'])} = {_false(roles)}"))
    dropped = _any(_is_set(roles, "dropped_at"), _is_set(roles, "is_dropped"))
    return {k: v for k, v in {"done": done, "dead": failed, "dropped": dropped}.items() if v}


def _false(roles: Roles) -> str:
    return "false" if roles.table.columns[roles.of["is_success"]] == "bool" else "0"


def _goes_on_after_failing(roles: Roles) -> bool:
    """Whether `failed_at` is only the time of the last failure."""
    for row in roles.sample:
        failed, finished = (
            instant(row.get(roles.of.get(r, ""))) for r in ("failed_at", "finished_at")
        )
        if failed and finished and finished > failed + 1:
            return True
    return False


def _running(roles: Roles) -> dict[str, str]:
    if lease := roles.of.get("lease"):
        return {"running": f"{spelt(lease)} > now"}
    started = _is_set(roles, "started_at")
    if re.search("attempt|tried", words.plain(roles.of.get("started_at", ""))):
        started = ""  # It stays set while the job waits for its retry.
    elif started and "run_at" in roles.of:
        due, start = spelt(roles.of["run_at"]), spelt(roles.of["started_at"])
        started = _all(started, f"not {due} > {start}")
    running = _is_set(roles, "is_running") or _is_set(roles, "owner") or started
    return {"running": running} if running else {}


def _doubt_without_status(roles: Roles, conditions: dict[str, str]) -> str:
    if "done" in conditions:
        return ""
    # Then finished rows must be deleted, or each would be taken for a job that waits.
    if roles.unexplained():
        return f'"{roles.unexplained()[0]}" may mark the rows that are finished'
    held = [row for row in roles.sample if roles.is_set("started_at", row)]
    is_history = len(roles.sample) >= 20 and len(held) > 0.8 * len(roles.sample)
    if is_history or not ("running" in conditions or "attempts" in roles.of):
        return "nothing shows whether its finished rows are deleted"
    return ""


def _is_set(roles: Roles, role: str, wanted: bool = True) -> str:
    if not (column := roles.of.get(role)):
        return ""
    kind, name = roles.table.columns[column], spelt(column)
    if kind == "bool":
        return f"{name} is {'' if wanted else 'not '}true"
    if kind in ("int", "float"):  # Zero may stand for null.
        return f"{'' if wanted else 'not '}{name} > 0"
    if kind == "text" and any(row.get(column) == "" for row in roles.sample):
        return f"{'' if wanted else 'not '}{name} != ''"
    return f"{name} is {'not ' if wanted else ''}null"


def _all(*terms: str) -> str:
    return " and ".join(f"({term})" if " or " in term else term for term in terms if term)


def _any(*terms: str) -> str:
    return " or ".join(filter(None, terms))


def _word(value: object) -> str:
    return words.plain(str(value)).replace(" ", "")
