"""A user may call some trouble normal. What was kept from the baseline then goes into it."""

from collections.abc import Sequence
from copy import deepcopy

from headway.engine import policy
from headway.engine.baselines import errors, gaps, losses, shares
from headway.engine.baselines.learner import task_of
from headway.engine.features import Features
from headway.engine.findings import TypedFinding
from headway.model.baselines import WHOLE_QUEUE, Baseline, SetAside, Share
from headway.model.figures import histogram

MAX_ACCEPTED = 200


def set_aside(f: Features, findings: Sequence[TypedFinding]) -> None:
    baseline, now = f.baseline, f.now
    if baseline.set_aside is None or now - baseline.set_aside.at > f.spans.horizon:
        baseline.set_aside = SetAside()
    aside = baseline.set_aside
    aside.at = now
    for each in findings:
        each.set_aside(aside, f)
    if f.wait_level != "ok":
        aside.wait_s = max(aside.wait_s, f.wait_s)
    for long in f.long_jobs:
        name = (long.job and baseline.by_task and long.job.task) or WHOLE_QUEUE
        aside.runs_s[name] = max(aside.runs_s.get(name, 0.0), long.age_s)
    for name, task in baseline.tasks.items():
        for rises, share in ((aside.died, task.died), (aside.troubled, task.troubled)):
            if share and share.rise and share.rise.confirmed_at == now:
                rises[name] = deepcopy(share.rise)
    if baseline.pile and baseline.pile.unusual_since:
        aside.pile = max(aside.pile, baseline.pile.jobs)


def accept(baseline: Baseline, at: float) -> None:
    aside, baseline.set_aside, baseline.accepted_at = baseline.set_aside, None, at
    if aside is None:
        return
    margin = policy.ACCEPTED_MARGIN
    baseline.accepted_wait_s = max(baseline.accepted_wait_s, margin * aside.wait_s)
    for name, seconds in aside.runs_s.items():
        task = task_of(baseline, name)
        task.runs |= dict.fromkeys(histogram([margin * seconds]), policy.KNOWN_RUNS)
        task.longest_anchor_s = None
    for name, rise in aside.died.items():
        task = task_of(baseline, name)
        task.died = Share()
        shares.accept(task.died, rise)
    for name, rise in aside.troubled.items():
        task = task_of(baseline, name)
        task.troubled = Share()
        shares.accept(task.troubled, rise)
    for reason, share in aside.lost_shares.items():
        losses.accept(baseline.losses[reason], share)
    if baseline.pile:
        baseline.pile.usual = max(baseline.pile.usual, aside.pile)
    if aside.gap:
        baseline.dormant = baseline.idle_s >= aside.gap[1] - aside.gap[0]
        if not baseline.dormant:
            gaps.note(baseline, *aside.gap, 0.0)
    for name in aside.silent_tasks:
        baseline.tasks.pop(name, None)
    baseline.accepted = set([*aside.keys, *baseline.accepted][:MAX_ACCEPTED])
    for known in baseline.errors.values():
        if errors.is_accepted(baseline, known.error):
            known.novelty = None
