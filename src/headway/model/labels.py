"""The `runbook` and `labels` of a queue, a task or a cron."""

import re
from collections.abc import Iterator, Mapping

from headway.model.settings import Settings

MAX_LABELS = 20
MAX_RUNBOOK = 1000


class Labelled(Settings, frozen=True, kw_only=True):
    runbook: str | None = None
    labels: dict[str, str] | None = None

    def problems(self) -> Iterator[tuple[str, str]]:
        if self.runbook is not None and not _is_link(self.runbook):
            yield "runbook", "must be a link that starts with https:// or http://, with no spaces"
        elif len(self.runbook or "") > MAX_RUNBOOK:
            yield "runbook", f"must be at most {MAX_RUNBOOK:,} characters long"
        yield from label_problems(self.labels or {})


def label_problems(labels: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    if len(labels) > MAX_LABELS:
        yield "labels", f"must be at most {MAX_LABELS}"
    for name, value in labels.items():
        if not re.fullmatch(r"[\w./-]{1,63}", name):
            rule = 'up to 63 letters, digits, "_", "-", "." and "/"'
            yield "labels", f"{name[:70]!r} is not a label's name, which may hold {rule}"
        elif not (0 < len(value) <= 200 and value.isprintable()):
            yield "labels", f"the value of {name} must be one line of 1 to 200 characters"


def _is_link(text: str) -> bool:
    return text.isprintable() and bool(re.fullmatch(r"(?i)https?://[^\s/]\S*", text))
