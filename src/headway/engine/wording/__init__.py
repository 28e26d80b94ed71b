"""Puts each typed finding into a summary, advice and the figures behind them."""

from msgspec.structs import replace

from headway.engine.features import Features
from headway.engine.findings import TypedFinding
from headway.engine.wording import failures, jobs, pace, standstill  # noqa: F401
from headway.engine.wording.phrases import words_of
from headway.model.status import Evidence, Finding


def word(found: TypedFinding, f: Features) -> Finding:
    summary, advice, figures = words_of(found, f)
    pending = f.latest.pending
    evidence = {"pending": pending.count, "oldest_pending_s": pending.oldest_s, **figures}
    known: Evidence = {
        key: round(value, 2) if isinstance(value, float) else value
        for key, value in evidence.items()
        if value is not None and value != []
    }
    basis = replace(found.basis, quiet=found.quiet)
    return Finding(found.named_cause, found.status, summary, advice, found.subject, known, basis)
