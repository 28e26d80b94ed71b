"""Any order of starts, beats, finishes, sweeps and outages, against a model of the rules."""

import pytest
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from tests.crons.harness import Bench, empty

DEAD_AFTER = 95
run_ids = st.sampled_from("abcdef")
spans = st.sampled_from([10, 50, 94, 96, 300])


class Machine(RuleBasedStateMachine):
    def __init__(self, store):
        super().__init__()
        empty(store)
        self.job = Bench(store)
        self.states, self.heard, self.fences = {}, {}, {}
        self.woken, self.reported = set(), set()

    def running(self):
        return [run_id for run_id, state in self.states.items() if state == "running"]

    def revived(self):
        newest = max(self.fences, key=self.fences.get, default=None)
        return newest in self.woken and self.job.now - self.heard[newest] <= DEAD_AFTER

    def reap(self):
        for run_id in self.running():
            if self.job.now - self.heard[run_id] > DEAD_AFTER:
                self.states[run_id] = "killed"

    @rule(run_id=run_ids, offline=st.booleans())
    def start(self, run_id, offline):
        terms = self.job.start(run_id, started_ago_s=0 if offline else None)
        if run_id not in self.states or (offline and self.states[run_id] == "skipped"):
            if not offline:
                self.reap()
            held = self.running() or self.revived()
            self.states[run_id] = "skipped" if held and not offline else "running"
            if self.states[run_id] == "running":
                assert terms.fence > max(self.fences.values(), default=0)
                self.heard[run_id], self.fences[run_id] = self.job.now, terms.fence
        assert (terms.state, terms.fence) == (self.states[run_id], self.fences.get(run_id))

    @rule(run_id=run_ids)
    def beat(self, run_id):
        orders = self.job.beat(run_id)
        assert (orders and orders.state) == self.states.get(run_id)
        if orders:
            self.heard[run_id] = self.job.now
            if orders.state == "killed" and run_id not in self.reported:
                self.woken.add(run_id)
            replaced = max(self.fences.values(), default=0) > self.fences.get(run_id, 0)
            assert orders.stop == (orders.state == "killed" and replaced)

    @rule(run_id=run_ids, state=st.sampled_from(["succeeded", "failed", "killed"]))
    def finish(self, run_id, state):
        self.job.finish(run_id, state, exit_code=1)
        self.woken.discard(run_id)
        self.reported.add(run_id)
        if self.states.get(run_id) in (None, "running", "skipped"):
            self.states[run_id] = state

    @rule(seconds=spans, swept=st.booleans())
    def wait(self, seconds, swept):
        self.job.wait(seconds, swept)
        if swept:
            self.reap()

    @rule(seconds=spans)
    def outage(self, seconds):
        self.job.outage(seconds)
        self.heard = dict.fromkeys(self.heard, self.job.now)

    @invariant()
    def the_ledger_matches_the_model(self):
        runs = self.job.runs()
        assert {run.id: run.state for run in runs} == self.states
        assert all((run.finished_at is None) == (run.state == "running") for run in runs)

    @invariant()
    def no_failure_is_hidden(self):
        began = [run for run in self.job.runs() if run.began and run.state != "running"]
        if began and began[-1].state != "succeeded":
            assert self.job.status().status == "critical"


@pytest.mark.slow
@pytest.mark.cpu_bound
def test_the_ledger_follows_its_model(store):
    options = settings(max_examples=25, stateful_step_count=30, deadline=None, database=None)
    run_state_machine_as_test(seed(8460)(lambda: Machine(store)), settings=options)
