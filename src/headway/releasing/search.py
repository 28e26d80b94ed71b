"""Looks through the queues for the dead jobs of a selection."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from headway import sources
from headway.config.load import Config
from headway.config.queues import is_glob
from headway.model.limits import Limits
from headway.model.quarantine import QUARANTINED, DeadJob
from headway.model.wording import counted
from headway.releasing.selection import Selection, is_error, kind_of_error
from headway.writers.base import DeadJobs, OutOfReach, Refused
from headway.writers.registry import OWN_WAYS, RELEASERS, open_dead_jobs

TIMEOUT_S = 10.0


class Group(NamedTuple):
    queue: str
    task: str | None
    error: str | None
    jobs: int
    first_at: float | None
    last_at: float | None


@dataclass
class Found:
    jobs: dict[str, list[DeadJob]] = field(default_factory=dict)
    """By the id of each queue that was looked at, the latest first."""
    faults: list[str] = field(default_factory=list)
    """What could not be read."""
    not_kept: list[str] = field(default_factory=list)
    """The Celery queues that lack `keep_failed`."""
    out_of_reach: list[str] = field(default_factory=list)
    """A sentence for each source or queue whose dead jobs Headway cannot release."""
    cut: list[str] = field(default_factory=list)
    """The queues that have more dead jobs than were looked at."""
    untold: int = 0
    """How many were left out because the system has not kept what the selection asks about."""
    expected: int = 0
    """How many of the jobs died of an expected error, which no fix will cure."""

    @property
    def count(self) -> int:
        return sum(map(len, self.jobs.values()))

    def groups(self) -> list[Group]:
        """The largest first."""
        times: dict[tuple[str, str | None, str | None], list[float]] = {}
        counts: Counter[tuple[str, str | None, str | None]] = Counter()
        for queue_id, jobs in self.jobs.items():
            for job in jobs:
                key = queue_id, job.task, kind_of_error(job.error)
                counts[key] += 1
                times.setdefault(key, []).extend([job.dead_at] if job.dead_at else [])
        return [
            Group(*key, count, min(times[key], default=None), max(times[key], default=None))
            for key, count in counts.most_common()
        ]

    def caution(self) -> str | None:
        if not self.expected:
            return None
        return (
            f"Among these, {counted(self.expected, 'job')} failed with an error that is listed in "
            "expected_errors or in the task's throws. Filter by error to leave such jobs alone."
        )

    def notes(self) -> list[str]:
        """Why there may be dead jobs beside these."""
        notes = [*self.out_of_reach]
        if self.untold:
            notes.append(
                f"Left out: {counted(self.untold, 'dead job')} whose task, error or time the "
                "queue system has not kept. Use fewer filters to include them."
            )
        if self.cut:
            notes.append(
                f"Not all dead jobs of {some_of(self.cut)} were looked at, as there are so many. "
                "The others come into view as these are released or deleted."
            )
        return notes


def search(
    config: Config,
    selection: Selection,
    most: int,
    job_id: str | None = None,
    queues_of: Callable[[str], Iterable[str]] | None = None,
) -> Found:
    """Looks at up to `most` dead jobs of each queue. By default each source lists its queues."""
    found, queues_of = Found(), queues_of or partial(_read_queues, config)
    is_named = any(selection.may_be_in(source) for source in config.sources)
    for source, settings in config.sources.items():
        # A queue's bare name may have a slash in it.
        if is_named and not selection.may_be_in(source):
            continue
        if sources.reader_of(settings.kind, settings.url) not in RELEASERS:
            if not selection.queue or "/" in selection.queue:
                way = OWN_WAYS.get(settings.kind)
                found.out_of_reach.append(
                    f"Headway does not release the jobs of {source} ({settings.kind})."
                    + (f" Use that system's own way: {way}." if way else "")
                )
            continue
        try:
            names = [name for name in queues_of(source) if selection.has_queue(f"{source}/{name}")]
            with closing(open_dead_jobs(settings, TIMEOUT_S, to_read=True)) as writer:
                _search_source(found, config, writer, source, names, selection, most, job_id)
        except sources.Unreadable as error:
            found.faults.append(f"{source}: {error}")
    return found


def how_to_keep(queue_ids: list[str]) -> tuple[str, str]:
    """A paragraph, and the lines for the config."""
    return (
        f"Celery discards a task that has failed for good, so those of {some_of(queue_ids)} cannot "
        "be released. `headway failures` names the ones that have failed, so that your application "
        "can send them again. Workers with the SDK keep the next ones once you add this to the "
        "config and restart Headway:",
        setting_for(queue_ids, "keep_failed"),
    )


def setting_for(queue_ids: list[str], key: str) -> str:
    """The lines of a config that turn it on for these queues."""
    by_source: dict[str, list[str]] = {}
    for queue_id in queue_ids:
        by_source.setdefault(queue_id.partition("/")[0], []).append(queue_id)
    patterns = (ids[0] if len(ids) == 1 else f"{source}/*" for source, ids in by_source.items())
    return "\n".join(
        f"[queues.{json.dumps(p, ensure_ascii=False)}]\n{key} = true" for p in patterns
    )


def some_of(names: list[str]) -> str:
    if len(names) > 4:
        return f"{', '.join(names[:3])} and {len(names) - 3:,} more queues"
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def _search_source(
    found: Found,
    config: Config,
    writer: DeadJobs,
    source: str,
    names: list[str],
    selection: Selection,
    most: int,
    job_id: str | None,
) -> None:
    left_alone: dict[str, list[str]] = {}
    for name in names:
        queue_id, keeping = f"{source}/{name}", writer.keeps(name)
        if keeping == "none":
            why = "on RabbitMQ it knows only the messages of Celery and Dramatiq"
            left_alone.setdefault(why, []).append(queue_id)
            continue
        try:
            jobs = writer.dead(name, most + 1, job_id)
        except OutOfReach as error:
            left_alone.setdefault(str(error), []).append(queue_id)
            continue
        except Refused as error:
            if (fault := f"{source}: {error}") not in found.faults:
                found.faults.append(fault)
            continue
        limits = config.limits_of(queue_id)
        # The server's config may have the setting where this one does not.
        is_kept = limits.keep_failed or any(job.error != QUARANTINED for job in jobs)
        if keeping == "with keep_failed" and not is_kept:
            found.not_kept.append(queue_id)
        if len(jobs) > most or writer.is_cut(name):
            found.cut.append(queue_id)
        answers = [(job, selection.fits(job)) for job in jobs[:most]]
        found.jobs[queue_id] = [job for job, fits in answers if fits]
        found.expected += sum(_is_expected(limits, job) for job in found.jobs[queue_id])
        found.untold += sum(fits is None for _, fits in answers)
    for why, queue_ids in left_alone.items():
        found.out_of_reach.append(
            f"Headway cannot release the jobs of {some_of(queue_ids)}: {why}."
        )


def _is_expected(limits: Limits, job: DeadJob) -> bool:
    globs = (*limits.expected_errors, *(limits.of_task(job.task).expected_errors or ()))
    return job.expected or any(is_error(job.error, glob) for glob in globs if job.error)


def _read_queues(config: Config, source: str) -> list[str]:
    ids = (each.partition("/") for each in config.queues if not is_glob(each))
    named = [name for prefix, _, name in ids if prefix == source]
    with closing(sources.open_source(config.sources[source], TIMEOUT_S)) as reader:
        return [queue.name for queue in reader.read(time.time(), named).queues]
