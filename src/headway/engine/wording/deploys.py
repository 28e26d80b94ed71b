"""What is added to a finding that a deploy may have brought about."""

from headway.engine.releases import BadRelease
from headway.engine.wording.phrases import LAST_DEPLOY, Words
from headway.model.durations import say_duration
from headway.model.wording import counted
from headway.model.work import Deploy


def with_release(words: Words, release: BadRelease) -> Words:
    return Words(
        f"{words.summary} Only the workers of release {release.label} fail like this: the others "
        f"finished {counted(release.others_passed, 'job')} meanwhile.",
        f"Take the workers of release {release.label} out of service, or roll it back.",
        {**words.figures, "release": release.label},
    )


def with_deploy(words: Words, deploy: Deploy, began: float) -> Words:
    after_s = began - deploy.at
    when = f"{say_duration(after_s)} after" if after_s >= 1 else "during"
    advice = "Look at that deploy, or roll it back." if words.advice == LAST_DEPLOY else None
    return Words(
        f"{words.summary} It began {when} the deploy of {deploy.label}.",
        advice or words.advice,
        {**words.figures, "deploy": deploy.label},
    )
