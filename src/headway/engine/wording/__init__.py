"""Puts each typed finding into a summary, advice and the figures behind them."""

from msgspec.structs import replace

from headway.engine.features import Features
from headway.engine.findings import TypedFinding
from headway.engine.releases import bad_release, deploy_before
from headway.engine.wording import failures, jobs, losses, pace, standstill  # noqa: F401
from headway.engine.wording.deploys import with_deploy, with_release
from headway.engine.wording.phrases import words_of
from headway.model.causes import row_of
from headway.model.status import Evidence, Finding


def word(found: TypedFinding, f: Features) -> Finding:
    words, began, release = words_of(found, f), found.began(f), None
    if began is not None:
        if row_of(found.named_cause).is_outage and (release := bad_release(f, began)):
            words = with_release(words, release)
        if deploy := deploy_before(f, began):
            words = with_deploy(words, deploy, began)
    summary, advice, figures = words
    pending = f.latest.pending
    evidence = {"pending": pending.count, "oldest_pending_s": pending.oldest_s, **figures}
    known: Evidence = {
        key: round(value, 2) if isinstance(value, float) else value
        for key, value in evidence.items()
        if value is not None and value != []
    }
    basis = replace(found.basis, quiet=found.quiet, release=release.label if release else None)
    return Finding(found.named_cause, found.status, summary, advice, found.subject, known, basis)
