"""Finds the cron failures that a good run has cleared before anybody looked."""

from collections.abc import Iterator, Sequence

from headway.crons.hosts import verdict_over_hosts
from headway.crons.ledger import Ledger
from headway.model.cron_runs import BeatReception, Cron, Run
from headway.model.cron_status import CronStatus
from headway.model.levels import RANK
from headway.store.crons import survey
from headway.store.incidents import cron_runs as incident_runs

LOOKED_AT = 20
"""The latest bad runs of one cron: more pile up only while the monitor is away."""


def lapses(
    ledger: Ledger, bad: Sequence[Run], present: Sequence[CronStatus], now: float
) -> Iterator[CronStatus]:
    """Each cron's worst status just after one of these runs, if it is worse than at present."""
    names = {run.cron for run in bad}
    for cron in present:
        if cron.name not in names or cron.status == "critical":
            continue
        with ledger.store.read() as db:
            runs = incident_runs.ended(db, cron.name)
            stored = survey.all_crons(db, [cron.name]).get(cron.name) or Cron(cron.name)
        # Only what holds for the past too.
        record = Cron(
            cron.name, registered=stored.registered, scheduler=stored.scheduler, entry=stored.entry
        )
        ends = sorted((run.latest_at for run in bad if run.cron == cron.name), reverse=True)
        past = [
            verdict_over_hosts(
                ledger.settings(cron.name, stored),
                record,
                [run for run in runs if run.latest_at <= end],
                BeatReception(0, 0),
                now,
            )
            for end in ends[:LOOKED_AT]
        ]
        worst = max(past, key=lambda status: RANK[status.status])
        if RANK[worst.status] > RANK[cron.status] and not worst.told_under:
            yield worst
