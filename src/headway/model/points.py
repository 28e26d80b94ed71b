"""The part of a stored sample that is charted. Decoding it skips the rest, which is most."""

from msgspec import Struct

from headway.model.figures import UNKNOWN, Figure


class Traffic(Struct, frozen=True, gc=False):
    arrivals: int | None = None
    completions: int | None = None
    failures: int = 0
    derived: bool = False


class Point(Struct, frozen=True, gc=False):
    """Each field is the one of that name in `Sample`."""

    at: float
    span: float = 0.0
    pending: Figure = UNKNOWN
    running: Figure = UNKNOWN
    flow: Traffic = Traffic()
    peak_wait_s: float | None = None
    peak_run_s: float | None = None

    @property
    def highest_wait_s(self) -> float | None:
        return self.pending.oldest_s if self.peak_wait_s is None else self.peak_wait_s

    @property
    def highest_run_s(self) -> float | None:
        return self.running.oldest_s if self.peak_run_s is None else self.peak_run_s
