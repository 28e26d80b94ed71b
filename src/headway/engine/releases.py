"""What ties a fault to a deploy: when it began, and whose workers have it."""

from typing import NamedTuple

from headway.engine import policy
from headway.engine.features import Features, Surroundings
from headway.model.work import Deploy


class BadRelease(NamedTuple):
    label: str
    failed: int
    others_passed: int


def deploy_before(f: Features, began: float) -> Deploy | None:
    """The deploy that a fault followed closely. A deploy may be marked only when it is through."""
    earliest, latest = began - policy.AFTER_DEPLOY_S, began + policy.DEPLOY_TAKES_S
    near = [
        each
        for each in f.around.deploys
        if earliest <= each.at <= latest and _reaches(each, f.around)
    ]
    before = [each for each in near if each.at <= began + f.limits.poll]
    return before[-1] if before else near[0] if near else None


def _reaches(deploy: Deploy, around: Surroundings) -> bool:
    if not deploy.concerns(around.queue_id):
        return False
    if deploy.queue:
        return True
    # With no live worker, the new release may be the reason that there is none.
    labels = {(release or "").strip() for release in around.releases}
    return not (deploy.by_workers and labels) or deploy.label in labels


def bad_release(f: Features, since: float) -> BadRelease | None:
    """The release whose workers have failed since an instant, while those of others have not."""
    passes, failures = dict[str, int](), dict[str, int]()
    for sample in f.trend.since(since):
        for label, (passed, failed) in sample.flow.releases.items():
            passes[label] = passes.get(label, 0) + passed
            failures[label] = failures.get(label, 0) + failed
    if not (label := max(failures, key=failures.__getitem__, default="")):
        return None
    failed, others_passed = failures[label], sum(passes.values()) - passes[label]
    if failed < policy.WIDE_JOBS:
        return None
    others_failed = sum(failures.values()) - failed
    expected = failed / (failed + passes[label]) * (others_passed + others_failed)
    if expected >= max(policy.CONVINCING_PASSES, policy.RISE_ODDS * others_failed):
        return BadRelease(label, failed, others_passed)
    return None
