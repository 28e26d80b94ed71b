import pytest
from msgspec.structs import replace

from headway.model.figures import UNKNOWN
from headway.model.status import Finding
from tests.web.stage import broken, healthy

NEAR = Finding("late", "warning", "It nears the critical limit, with KeyError.", "Add a worker.")
QUEUES = [
    broken("mail", cause="no_consumer"),
    broken("sms", cause="broker_full"),
    replace(broken("pdf", "warning", "late"), findings=(NEAR,)),
    *map(healthy, ["Žluťoučký", "cafe\u0301", "Straße", "łódź"]),
]
FINDS = {
    "no worker": ["mail"],
    "  NO   Work": ["mail"],
    '"no worker"': ["mail"],
    "no_consumer": ["mail"],
    "critical": ["mail", "sms"],
    "shop crit full": ["sms"],
    "ok": ["Žluťoučký", "cafe\u0301", "Straße", "łódź"],
    "keyerror": ["pdf"],
    "zlutoucky": ["Žluťoučký"],
    "CAFÉ": ["cafe\u0301"],
    "strasse": ["Straße"],
    "lodz": ["łódź"],
    "(": [],
}


def test_the_filter_knows_the_words_on_the_screen(stage):
    stage.show(*QUEUES)
    for text, names in FINDS.items():
        tags = stage.get("/?q=" + "".join(f"%{byte:02x}" for byte in text.encode())).tags
        shown = {attrs.get("data-key", "") for tag, attrs in tags if tag in ("article", "tr")}
        assert shown - {""} == {f"shop/{name}" for name in names}, text


@pytest.mark.parametrize("reported", [True, False])
def test_the_sdk_is_asked_for_only_where_it_is_missing(stage, reported):
    stage.show(healthy("mail", dead=UNKNOWN, reported=reported))
    text = stage.get("/queue?id=shop/mail").text
    asks = [words in text for words in ("headway.instrument", "without the SDK", "With the SDK in")]
    assert asks == [not reported] * 3
