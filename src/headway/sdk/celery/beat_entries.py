"""Keeps the list of beat's entries in step with its scheduler. All of it runs in beat's loop.

A scheduler's `schedule` property is never read: the database's and RedBeat's reload and write.
"""

import functools
import time
from collections.abc import Iterable
from logging import WARNING
from typing import Any

from celery import schedules

from headway.sdk import guard
from headway.sdk.celery.beat_schedules import describe, is_known
from headway.sdk.schedulers.reporter import Budget, SchedulerReporter, entry_key, listing
from headway.sdk.wire import Json

LATE_S = 0.5
"""An entry that is this long overdue is looked at again, as it may have changed."""
BATCH = 500


@functools.cache
def log_unread(kind: str) -> None:
    guard.tell(WARNING, "Headway could not read beat's schedule (%s); beat is not affected", kind)


def of(scheduler: Any, reporter: SchedulerReporter) -> "Entries":
    modules = {cls.__module__ for cls in type(scheduler).__mro__}
    if "redbeat.schedulers" in modules:
        return RedBeatEntries(scheduler, reporter)
    if "django_celery_beat.schedulers" in modules:
        return DatabaseEntries(scheduler, reporter)
    return Entries(scheduler, reporter)


class Entries:
    """For any scheduler that keeps Celery's heap, which it builds anew after each change."""

    def __init__(self, scheduler: Any, reporter: SchedulerReporter) -> None:
        self._scheduler, self._reporter = scheduler, reporter
        self._seen: object = None
        self._known: dict[str, tuple[object, Json | None]] = {}
        """By key, all that an entry's due time follows from, and what was worked out."""
        self._overdue_looks = Budget(LATE_S)

    def refresh(self, sleep_s: float) -> None:
        """Called after each tick, with the time for which beat is about to sleep."""
        version = self._version()
        has_changed = version is not None and version is not self._seen
        if has_changed:
            self._list_all()
            self._seen = version
        # While beat is sending, more are due than are late.
        elif sleep_s and version is not None:
            self._overdue_looks.run(self._look_at_overdue)

    def sent(self, entry: Any) -> None:
        key, schedule = entry_key(entry.name), entry.schedule
        model, before = getattr(entry, "model", None), self._reporter.entries.get(key, {})
        is_plain = type(schedule) is schedules.schedule and not schedule.relative
        if is_plain and before.get("every_s") == schedule.seconds and not _ends(model):
            # The most frequent sends are spared Celery's arithmetic with dates.
            found = {**before, "due_at": round(time.time() + schedule.seconds, 3)}
        else:
            last_run_at = schedule.now() if is_known(schedule) else None
            found = describe(entry.task, schedule, last_run_at, model)
        if not self._is_listable():  # Its removal would never be seen, and would pass for a miss.
            found = listing(entry.task, found["words"], None, opaque=True)
        self._known.pop(key, None)
        self._reporter.put(key, {**found, "due_at": None} if found.get("once") else found)

    def drop_if_over(self, entry: Any) -> None:
        key = entry_key(entry.name)
        if self._reporter.entries.get(key, {}).get("once"):
            self._reporter.put(key, None)

    def _is_listable(self) -> bool:
        return self._scheduler._heap is not None

    def _version(self) -> object:
        is_stale = getattr(self._scheduler, "_heap_invalidated", False)
        return None if is_stale else self._scheduler._heap

    def _loaded(self) -> Iterable[Any]:
        return (event[2] for event in self._scheduler._heap)

    def _list_all(self) -> None:
        self._reporter.put_all(self._listed(self._loaded()))

    def _listed(self, entries: Iterable[Any]) -> dict[str, Json]:
        known, self._known = self._known, {}
        for entry in entries:
            key, facts = entry_key(entry.name), _facts(entry)
            before = known.get(key)
            self._known[key] = before if before and before[0] == facts else (facts, _read(entry))
        return {key: found for key, (_, found) in self._known.items() if found}

    def _overdue(self) -> set[str]:
        late = time.time() - LATE_S
        return {k for k, each in self._reporter.entries.items() if (each["due_at"] or late) < late}

    def _look_at_overdue(self) -> None:
        if overdue := self._overdue():
            for entry in self._loaded():
                if (key := entry_key(entry.name)) in overdue:
                    self._known.pop(key, None)
                    self._update(key, _read(entry))

    def _update(self, key: str, found: Json | None) -> None:
        self._reporter.put(key, self._settled(key, found))

    def _settled(self, key: str, found: Json | None) -> Json | None:
        """An entry that is still due has been so since it first was."""
        before = self._reporter.entries.get(key)
        if found and before and found["words"] == before["words"]:
            now, due_at, was_due_at = time.time(), found["due_at"], before["due_at"]
            if (
                due_at
                and was_due_at
                and (max(due_at, was_due_at) <= now or abs(due_at - was_due_at) < LATE_S)
            ):
                return {**found, "due_at": was_due_at}
        return found


def _ends(model: Any) -> bool:
    return bool(getattr(model, "expires", None) or getattr(model, "one_off", False))


def _last_run_at(entry: Any) -> Any:
    # A row is shared with the entry that took this one's place when it was last sent.
    return getattr(getattr(entry, "model", entry), "last_run_at", entry.last_run_at)


def _facts(entry: Any) -> object:
    model = getattr(entry, "model", None)
    fields = ("enabled", "one_off", "total_run_count", "start_time", "expires")
    row = tuple(getattr(model, name, None) for name in fields) if model is not None else ()
    return entry.task, getattr(entry, "schedule", None), _last_run_at(entry), row


def _read(entry: Any) -> Json | None:
    """None for an entry that will not be sent again."""
    model = getattr(entry, "model", None)
    is_spent = getattr(model, "one_off", False) and getattr(model, "total_run_count", 0)
    if is_spent or not getattr(entry if model is None else model, "enabled", True):
        return None
    return _described(entry.task, getattr(entry, "schedule", None), _last_run_at(entry), model)


def _described(task: str, schedule: Any, last_run_at: Any, model: Any) -> Json | None:
    try:
        found = describe(task, schedule, last_run_at, model)
    except guard.FAULTS as error:  # Beat cannot work it out either, so it is never sent.
        return listing(task, f"A schedule that fails with {type(error).__name__}", time.time())
    return found if found["due_at"] or found.get("opaque") else None


class DatabaseEntries(Entries):
    """django-celery-beat loads only the rows that are due soon, so the rest are read here."""

    _SIGNATURE = (
        *("pk", "name", "date_changed", "clocked__clocked_time"),
        *(f"crontab__{name}" for name in ("minute", "hour", "day_of_week", "day_of_month")),
        *("crontab__month_of_year", "crontab__timezone"),
    )

    def __init__(self, scheduler: Any, reporter: SchedulerReporter) -> None:
        super().__init__(scheduler, reporter)
        self._unloaded: dict[tuple[Any, ...], Json | None] = {}

    def _version(self) -> object:
        return self._scheduler._schedule

    def _loaded(self) -> Iterable[Any]:
        return list(self._scheduler._schedule.values())

    def _list_all(self) -> None:
        loaded, rows = self._scheduler._schedule, self._scheduler.Model.objects.enabled()
        signatures = [row for row in rows.values_list(*self._SIGNATURE) if row[1] not in loaded]
        known = {row: self._unloaded[row] for row in signatures if row in self._unloaded}
        new = {row[0]: row for row in signatures if row not in known}
        keys, rows = list(new), rows.select_related("crontab", "clocked", "interval", "solar")
        for start in range(0, len(keys), BATCH):
            for model in rows.filter(pk__in=keys[start : start + BATCH]):
                known[new[model.pk]] = _read_row(model)
        self._unloaded = known
        unloaded = {entry_key(row[1]): found for row, found in known.items() if found}
        self._reporter.put_all(unloaded | self._listed(self._loaded()))


def _read_row(model: Any) -> Json | None:
    if (model.one_off and model.total_run_count) or not (model.crontab or model.clocked):
        return None
    try:
        schedule = model.schedule
    except ValueError as error:  # Beat leaves it out for the same reason.
        return listing(
            model.task, f"A schedule that fails with {type(error).__name__}", time.time()
        )
    # Whatever it has missed, beat cannot send it before its next time draws near.
    return _described(model.task, schedule, schedule.now(), model)


class RedBeatEntries(Entries):
    """RedBeat loads only what is due, and gives no sign of a change."""

    def __init__(self, scheduler: Any, reporter: SchedulerReporter) -> None:
        super().__init__(scheduler, reporter)
        self._full_reads = Budget(1.0)
        self._redis_keys: dict[str, str] = {}
        self._stored: dict[str, tuple[object, str, Json | None]] = {}

    def _is_listable(self) -> bool:
        return True

    def refresh(self, sleep_s: float) -> None:
        if not self._full_reads.run(self._list_all):
            self._look_at_overdue()

    def _list_all(self) -> None:
        app = self._scheduler.app
        keys = self._client().zrange(app.redbeat_conf.schedule_key, 0, -1)
        self._stored = self._fetch(keys)
        self._redis_keys = {key: each for each, (_, key, _) in self._stored.items()}
        settled = ((key, self._settled(key, found)) for _, key, found in self._stored.values())
        self._reporter.put_all({key: found for key, found in settled if found})

    def _look_at_overdue(self) -> None:
        overdue = {self._redis_keys.get(key) or self._key_of(key): key for key in self._overdue()}
        if overdue:
            fetched = self._fetch(list(overdue))
            for redis_key, key in overdue.items():
                self._update(key, fetched[redis_key][2] if redis_key in fetched else None)

    def _key_of(self, name: str) -> str:
        return str(self._scheduler.app.redbeat_conf.key_prefix + name)

    def _client(self) -> Any:
        from redbeat.schedulers import get_redis

        return get_redis(self._scheduler.app)

    def _fetch(self, keys: list[str]) -> dict[str, tuple[object, str, Json | None]]:
        with self._client().pipeline(transaction=False) as pipeline:
            for key in keys:
                pipeline.hmget(key, "definition", "meta")
            replies = pipeline.execute()
        found, now = {}, time.time()
        for key, (definition, meta) in zip(keys, replies, strict=True):
            digest, before = hash((definition, meta)), self._stored.get(key)
            is_overdue = before and before[2] and (before[2]["due_at"] or now) < now
            if before and before[0] == digest and not is_overdue:
                found[key] = before
            elif definition and (entry := self._entry(definition, meta)):
                found[key] = digest, entry_key(entry.name), _read(entry)
        return found

    def _entry(self, definition: str, meta: str | None) -> Any:
        kind = self._scheduler.Entry
        try:
            state = kind.decode_meta(meta)
            entry = kind(app=self._scheduler.app, **{**kind.decode_definition(definition), **state})
        except guard.FAULTS:
            return None
        entry.last_run_at = state["last_run_at"]
        return entry
