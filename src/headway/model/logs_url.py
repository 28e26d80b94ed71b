"""The link from a failed job to the user's logs or error tracker."""

import re
from collections.abc import Iterator
from datetime import timedelta
from urllib.parse import quote

from headway.model.failures import LoggedFailure

AROUND = timedelta(minutes=15)
_FIELDS = ("job_id", "ref", "task", "queue", "error", "worker", "release")
NAMES = (*_FIELDS, "from", "to", "from_ms", "to_ms")
# Other braces stay, as Grafana's and Kibana's addresses are full of them.
_PLACE = re.compile(r"\{(\w+)\}")


def problems(template: str) -> Iterator[str]:
    if not re.match(r"https?://[^/?#{}@\s]+([/?#]|$)", template):
        yield "must start with http:// or https:// and a host, with no password or {name} in it"
    for name in _PLACE.findall(template):
        if name not in NAMES:
            yield f"has {{{name}}}, which is not one of {', '.join(NAMES)}"


def filled(template: str, failure: LoggedFailure) -> str | None:
    """None where it names something that this failure lacks."""
    values = {name: getattr(failure, name) for name in _FIELDS}
    if failure.job_id.startswith("~"):
        values["job_id"] = None  # It is made up, so no log has it.
    for name, moment in (("from", failure.at - AROUND), ("to", failure.at + AROUND)):
        values[name] = f"{moment:%Y-%m-%dT%H:%M:%SZ}"
        values[f"{name}_ms"] = str(round(1000 * moment.timestamp()))
    if not all(values[name] for name in _PLACE.findall(template)):
        return None
    return _PLACE.sub(lambda found: quote(values[found[1]], safe=""), template)
