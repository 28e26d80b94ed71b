from datetime import UTC

import pytest

from headway.model.quarantine import DeadJob
from headway.model.settings import UnusableInput
from headway.releasing.selection import Selection, parse_since

NOON = 1_772_366_400
JOB = DeadJob("1", NOON, 3, "shop.tasks.invoice", "shop.errors.BadOrder: no total")


@pytest.mark.parametrize(
    ("filters", "fits"),
    [
        ({"task": "shop.tasks.*", "error": "badorder", "since": NOON}, True),
        ({"error": "shop.errors.BadOrder"}, True),
        ({"error": "*no total*"}, True),
        ({"error": "Bad"}, False),
        ({"task": "invoice"}, False),
        ({"since": NOON + 1}, False),
        ({"until": NOON}, True),
        ({"until": NOON - 1}, False),
    ],
)
def test_a_job_must_fit_every_filter(filters, fits):
    assert Selection(**filters).fits(JOB) is fits


def test_what_was_not_kept_fits_no_filter():
    bare = DeadJob("1", task="invoice")
    assert Selection(until=NOON).fits(bare) is True
    assert Selection(error="*").fits(bare) is None
    assert Selection(since=0).fits(bare) is None
    assert Selection(task="other", error="KeyError").fits(bare) is False


@pytest.mark.parametrize(
    "text",
    [
        " 2h ",
        "2026-03-01 12:00",
        "2026-03-01T12:00:00Z",
        "2026-03-01 12:00:00 UTC",
        "2026-03-01T13:00:00+01:00",
        "2026-03-01T13:00:00 01:00",
    ],
)
def test_since_is_read_as_people_write_it(text):
    assert parse_since(text, NOON + 7200, UTC) == NOON


@pytest.mark.parametrize("text", ["yesterday", "2", "-2h", "12:00"])
def test_any_other_since_is_refused(text):
    with pytest.raises(UnusableInput, match="neither a duration"):
        parse_since(text, NOON)
