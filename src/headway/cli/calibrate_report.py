"""The calibration document for a terminal."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import click

from headway.calibration.report import (
    Alert,
    Calibration,
    CronCalibration,
    QueueCalibration,
    Range,
    Reason,
    Replay,
)
from headway.cli.output import plain_table
from headway.cli.report import coloured, wrapped
from headway.model.durations import say_duration, write_duration
from headway.model.wording import counted, printable

MOST = 10
"""How many lines of one list are shown; the JSON has them all."""

_REASONS: dict[Reason, str] = {
    "drill": "a drill",
    "failures": "most jobs failed",
    "incident": "an incident",
    "standstill": "work waited and nothing moved",
    "one_off": "far above any ordinary day",
}
_MEASURES = {
    "oldest_pending": "oldest pending",
    "wait": "a job's wait",
    "oldest_running": "oldest running",
    "run": "a job's run",
}
_APPROXIMATE = (
    "~ Before {} only roll-ups are left, so the replay is approximate: times are good to a "
    "roll-up's step, a short fault shows as `late`, and failures that began and ended within one "
    "step are not seen."
)
_OLD_FACTS = (
    "Which workers counted as gone and which jobs as stuck was recorded under the limits of the "
    "time, so a cause may differ under other limits."
)


def print_calibration(document: Calibration) -> None:
    blocks = [list(_of_queue(queue)) for queue in document.queues]
    blocks += [list(_of_cron(cron)) for cron in document.crons]
    if not blocks:
        blocks = [["There is no history yet. Let `headway serve` run for a day, then ask again."]]
    blocks.append(list(_closing(document)))
    click.echo(coloured("\n\n".join("\n".join(block) for block in blocks if block)))


def _closing(document: Calibration) -> Iterator[str]:
    queues = document.queues
    if ends := [queue.approximate_until for queue in queues if queue.approximate_until]:
        yield from wrapped(_APPROXIMATE.format(_when(max(ends))), first="")
    if any(len(queue.replays) > 1 for queue in queues):
        yield from wrapped(_OLD_FACTS, first="")
    unmet = [queue for queue in queues if queue.needs and queue.jobs != 0 and not queue.suggested]
    if unmet or any(
        cron.runs and cron.needs_runs and not cron.suggested for cron in document.crons
    ):
        yield "To get limits from the history so far, as on a staging system, add --short."
    if document.toml:
        yield ""
        yield _bold("# Paste this at the end of your config, then restart `headway serve`.")
        yield document.toml.rstrip()


def _of_queue(queue: QueueCalibration) -> Iterator[str]:
    jobs = "" if queue.jobs is None else f", {counted(queue.jobs, 'job')} in usual times"
    yield f"{_bold(printable(queue.id))}: {say_duration(queue.watched_s)} of history{jobs}"
    columns = {"USUAL": queue.usual}
    if queue.peak_hour:
        columns[f"PEAK HOUR ({queue.peak_hour_utc:02}:00 UTC)"] = queue.peak_hour
    rows = [
        [label, *(_range(getattr(ranges, name)) for ranges in columns.values())]
        for name, label in _MEASURES.items()
    ]
    yield from _indented(plain_table(["median / 95% / max", *columns], rows))
    if queue.left_out:
        yield "  Left out of the usual:"
        yield from _latest(
            [
                f"{_when(each.since)} for {_between(each.since, each.until)}: "
                f"{_REASONS[each.reason]}; the oldest job reached {say_duration(each.highest_s)}"
                for each in queue.left_out
            ]
        )
    if queue.needs:
        opening = "The history is short." if queue.suggested else "No suggestion yet."
        yield from wrapped(f"{opening} {queue.needs.summary}")
    for name, replay in queue.replays.items():
        yield from _of_replay(name, replay)
    for note in queue.notes:
        yield from wrapped(f"Note: {note}")


def _of_replay(name: str, replay: Replay) -> Iterator[str]:
    limits = ", ".join(
        f"{key} {write_duration(limit.warn)}/{write_duration(limit.critical)}"
        + " by default" * limit.default
        for key, limit in replay.limits.items()
    )
    sent = replay.sent
    unsent = len(replay.alerts) - len(sent)
    also = f", and {unsent:,} only shown" if unsent else ""
    yield f"  {name.capitalize()} limits ({limits}): {_bold(counted(len(sent), 'alert'))}{also}"
    yield from _latest([_alert(alert) for alert in sent])


def _alert(alert: Alert) -> str:
    lasted = "and still open"
    if alert.resolved_at:
        lasted = f"for {_between(alert.opened_at, alert.resolved_at)}"
    what = f"{alert.status}, {alert.cause}{' (drill)' * alert.drill}"
    when = f"{_when(alert.opened_at)} {'~ ' * alert.approximate}{lasted}"
    return f"{when}: {what}. {printable(alert.summary)}"


def _of_cron(cron: CronCalibration) -> Iterator[str]:
    yield f"{_bold(f'cron/{cron.name}')}: {counted(cron.runs, 'successful run')}"
    rows = [
        [label, _range(usual), key, _setting(cron.present[f"{key}_s"]), _setting(suggested)]
        for label, usual, key in (
            ("duration", cron.duration, "max_runtime"),
            ("start delay", cron.start_delay, "grace"),
        )
        for suggested in [cron.suggested.get(f"{key}_s")]
    ]
    if cron.runs:
        headings = ["median / 95% / max", "USUAL", "SETTING", "PRESENT", "SUGGESTED"]
        yield from _indented(plain_table(headings, rows))
    if cron.needs_runs:
        opening = "The history is short." if cron.suggested else "No suggestion yet."
        yield f"  {opening} It needs {counted(cron.needs_runs, 'more successful run')}."
    for note in cron.notes:
        yield from wrapped(f"Note: {note}")


def _latest(lines: Sequence[str]) -> Iterator[str]:
    if len(lines) > MOST:
        yield f"    ({len(lines) - MOST:,} earlier ones are in --json)"
    yield from (f"    {line}" for line in lines[-MOST:])


def _indented(lines: Iterator[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)


def _range(usual: Range | None) -> str:
    if usual is None:
        return "not known"
    return " / ".join(map(say_duration, (usual.median_s, usual.p95_s, usual.max_s)))


def _setting(seconds: float | None) -> str | None:
    return write_duration(seconds) if seconds else None


def _when(moment: datetime) -> str:
    return f"{moment:%a %d %b %H:%M} UTC"


def _between(since: datetime, until: datetime) -> str:
    return say_duration((until - since).total_seconds())


def _bold(text: str) -> str:
    return click.style(text, bold=True)
