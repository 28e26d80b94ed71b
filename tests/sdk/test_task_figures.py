"""What a report says of each task, and which failures it lists."""

import json
from collections import Counter

import msgspec
import pytest

from headway.model.reports import Report
from headway.sdk import report_sender, runs, wire
from headway.sdk.draft import Draft


class Process:
    """A draft, with the time passed in."""

    def __init__(self):
        self.draft = Draft({"process": "p", "seq": 0, "since": 0.0}, 0.0, 0.0)
        self.number = 0

    def event(self, name, *arguments, after=0.0):
        self.draft.apply((name, self.draft.at + after, *arguments))

    def start(self, task="send", wait=None, ref=None, attempt=1):
        self.number += 1
        job = {"queue": "q", "id": str(self.number), "attempt": attempt, "task": task}
        self.event("start", self.number, job, wait)
        if ref:
            self.event("observe", self.number, {"ref": ref})

    def run(self, task="send", seconds=0.001, error=None, final=True, attempt=1, **start):
        self.start(task, attempt=attempt, **start)
        if error:
            failure = runs.failure(str(self.number), error, attempt, task, final)
            self.event("fail", self.number, "q", failure, after=seconds)
        else:
            self.event("succeed", self.number, False, False, after=seconds)

    def report(self):
        return msgspec.json.decode(wire.encode(self.draft.report()), type=Report)

    def tally(self):
        return self.report().queues["q"]


def test_each_task_has_its_waits_deaths_and_time():
    process = Process()
    process.run("send", 2, wait=8)
    assert (process.tally().task_waits, process.tally().waits) == ({}, {wire.bucket(8): 1})
    process.run("send", 3, "KeyError", final=False)
    process.run("print", 7, "KeyError", wait=1)
    process.start("long", wait=60)
    tally = process.tally()
    assert tally.tasks == {"send": (1, 1), "print": (0, 1)}
    assert tally.task_deaths == {"print": 1}
    assert tally.task_seconds == {"send": 5, "print": 7}
    waits = {"send": 8, "print": 1, "long": 60}
    assert tally.task_waits == {task: {wire.bucket(wait): 1} for task, wait in waits.items()}


def test_a_task_that_has_only_started_is_named_with_its_wait():
    process = Process()
    process.start("long", wait=60)
    assert process.tally().task_waits == {"long": {wire.bucket(60): 1}}


def test_tasks_past_the_limit_are_counted_as_other():
    parent, child = Process(), Process()
    for number in range(150):
        parent.run(f"task-{number}", 1, wait=1)
        child.run(f"task-{149 - number}", 2, "KeyError", wait=1)
        child.event("drop", "q", "expired", f"task-{number}", "7")
    parent.event("absorb", child.draft.tallies, None)
    tally = parent.tally()
    assert len(tally.tasks) == 100
    assert [sum(column) for column in zip(*tally.tasks.values(), strict=True)] == [150, 150]
    assert tally.tasks["other"][0] == 51
    assert (sum(tally.task_deaths.values()), sum(tally.task_seconds.values())) == (150, 450)
    assert sum(map(Counter, tally.task_waits.values()), Counter()) == tally.waits
    assert sum(map(Counter, tally.task_runs.values()), Counter()) == tally.runs
    assert sum(drop.count for drop in tally.dropped) == 150


@pytest.mark.parametrize("tasks", [1, 300])
def test_a_flood_leaves_room_for_rare_errors_and_for_references(tasks):
    process = Process()
    process.run(error="Rare", final=False)
    process.run(error="Flood", final=False, attempt=9)
    for number in range(3000):
        ref = f"order-{number}" if number % 5 == 0 else None
        process.run(f"task-{number % tasks}", error="Flood", attempt=3, ref=ref)
    failures = process.tally().failures
    assert [each.id for each in failures if each.error == "Rare"] == ["1"]
    assert [each.id for each in failures if each.attempt == 9] == ["2"]
    assert {each.ref for each in failures} == {None, *(f"order-{n}" for n in range(0, 3000, 5))}
    assert len(failures) == 650


def test_a_report_with_too_many_long_references_keeps_its_other_figures():
    process = Process()
    process.run(error="Rare", final=False)
    for number in range(1200):
        process.run(error="Flood", ref=f"{number}{'😀' * 250}")
    tally = process.tally()
    assert tally.tasks == {"send": (0, 1201)}
    assert "Rare" in {each.error for each in tally.failures}


def test_an_outage_during_a_flood_costs_references_and_no_counts(monkeypatch):
    monkeypatch.setattr(report_sender, "MAX_BYTES", 200_000)
    process, sender, sent = Process(), report_sender.ReportSender(), []
    for number in range(500):
        process.run(error="Flood", ref=f"order-{number}")
    for _ in range(12):
        sender.add((float("inf"), wire.encode(process.draft.report())))
    monkeypatch.setattr(sender, "_send", lambda batch: sent.extend(batch) or True)
    sender.flush()
    tallies = [json.loads(data)["queues"]["q"] for data in sent]
    assert [tally["dead"] for tally in tallies] == [500] * 12
    assert (len(tallies[0]["failures"]), len(tallies[-1]["failures"])) == (50, 500)


def test_the_ref_of_a_running_job_is_sent_after_a_second_or_a_death():
    for after, fields, ref in (0.5, {}, None), (1.5, {}, "a"), (0, {"end": "died"}, "a"):
        process = Process()
        process.start(ref="a")
        process.event("describe", fields, after=after)
        assert process.report().running[0].ref == ref


def test_references_and_the_release_reach_the_server(run, collector):
    run(
        """
        from contextlib import suppress

        headway.ref("outside")
        with headway.job("q", id="fine"):
            headway.ref("SUCCEEDED")
        with suppress(KeyError), headway.job("q", id="bad"):
            headway.ref("first")
            headway.ref(123)
            raise KeyError
        with suppress(KeyError), headway.job("q", id="plain"):
            raise KeyError
        """,
        HEADWAY_RELEASE=" v2.1\n",
    )
    refs = {job: failure.ref for job, failure in collector.failures("q").items()}
    assert refs == {"bad": "123", "plain": None}
    assert {report.release for report in collector.reports} == {"v2.1"}
    assert not any(b"SUCCEEDED" in body for _, _, body in collector.requests)
