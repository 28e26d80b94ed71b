"""The failures that a report lists one by one. Its counts are exact whatever is left out here."""

from collections.abc import Iterable

from headway.sdk.wire import Json

SAMPLED = 50
REFERENCED = 950
"""Room beside the sample for final failures with a ref, since somebody will search for each."""


def new() -> Json:
    return {"sampled": {}, "referenced": {}}


def add(sample: Json, failure: Json) -> None:
    sampled, referenced, job_id = sample["sampled"], sample["referenced"], failure["id"]
    if earlier := sampled.pop(job_id, None) or referenced.pop(job_id, None):
        count = earlier["count"] + failure["count"]
        failure = {**max(failure, earlier, key=lambda one: one["at"]), "count": count}
    if failure["final"] and failure.get("ref") and len(referenced) < REFERENCED:
        referenced[job_id] = failure
        return
    sampled[job_id] = failure
    if len(sampled) >= 2 * SAMPLED:  # Thinning in batches keeps a flood cheap.
        sample["sampled"] = {each["id"]: each for each in thinned(sampled.values())}


def listed(sample: Json) -> list[Json]:
    return [*sample["referenced"].values(), *thinned(sample["sampled"].values())]


def thinned(failures: Iterable[Json]) -> list[Json]:
    """One of each error, then one of each kind, then those with most attempts, then the latest."""
    ranked = sorted(failures, key=_weight)
    # Many kinds may be one error in many tasks, which must not push out a rare error.
    errors = {each["error"]: each["id"] for each in ranked}
    kinds = {_kind(each): each["id"] for each in ranked}
    ranked.sort(
        key=lambda each: (errors[each["error"]] == each["id"], kinds[_kind(each)] == each["id"])
    )
    return sorted(ranked[-SAMPLED:], key=lambda each: each["at"])


def _kind(failure: Json) -> tuple[object, ...]:
    return tuple(map(failure.get, ("error", "task", "where", "dependency", "final")))


def _weight(failure: Json) -> tuple[int, bool, float]:
    return max(failure["attempt"], failure["count"]), failure["final"], failure["at"]
