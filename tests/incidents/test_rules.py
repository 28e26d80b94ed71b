import pytest

from headway.incidents.assessments import of_queue
from headway.incidents.rules import TargetState, advance
from headway.model.limits import Limit, Limits
from tests.incidents.bench import finding, verdict

LIMITS = Limits(poll=1, wait=Limit(4, 8))
SIGNS = {
    ".": [],
    "s": [finding("stalled", "warning")],
    "S": [finding("stalled")],
    "H": [finding("hung")],
    "l": [finding("late", "warning")],
    "L": [finding("late")],
    "O": [finding("overloaded")],
    "q": [finding("stalled", "warning", quiet=True)],
    "j": [finding("late", "warning", limit="run", quiet=True)],
    "K": [finding("failing", "warning", "KeyError: 1")],
    "k": [finding("failing", "warning", "KeyError: 2")],
    "V": [finding("failing", "warning", "ValueError")],
    "?": [finding("unreadable", "unknown")],
}


def replay(verdicts, limits):
    case = TargetState()
    for at, each in verdicts:
        case, event = advance(case, of_queue(each, limits), at)
        yield at, event, case.problem


def story(polls, limits=LIMITS):
    """Under each poll, the first letter of its event."""
    verdicts = [(i * limits.poll, verdict("a/b", *SIGNS[sign])) for i, sign in enumerate(polls)]
    return "".join((event or "-")[0] for _, event, _ in replay(verdicts, limits))


STORIES = {
    "one bad poll is nothing": ("..S..ss..", "---------"),
    "a critical fault needs two polls": ("SS", "-o"),
    "a warning needs three": ("sss", "--o"),
    "a value at the limit opens nothing": ("l.l.ll.l.", "---------"),
    "and, once open, resolves nothing": ("lll.l..l....l", "--o----------"),
    "an escalation goes at once": ("sssS", "--oc"),
    "a level that flips is told once": ("sssSsSssSsss", "--oc--------"),
    "a level that stays down is told": ("SSSSssssss", "-o-------c"),
    "a recovery through warning is one message": ("SSSSss......", "-o---------r"),
    "a new cause is told promptly": ("SSSHH", "-o--c"),
    "a cause that flips is told once": ("SSHHSSHHSSSHH", "-o-c---------"),
    "a cause that is back to stay is told": ("SSHHSSSSSS", "-o-c-----c"),
    "unreadable is not well": ("SS??????????S", "-o-----------"),
    "and the wait to resolve starts afresh after it": ("SSSS....?.........", "-o---------------r"),
    "a stall keeps its name while its backlog is worked off": (
        "SSSSOOOLLLLLlllllllll......",
        "-o------------------------r",
    ),
    "unless the backlog goes on growing": ("SSSS" + "O" * 30, "-o" + "-" * 27 + "c----"),
    "what is left of a fault keeps it open": ("SSSSqqqqqqqqq......", "-o----------------r"),
    "but a first long job does not": ("SSSSjjjjjj", "-o-------r"),
    "a fault does not take over what was only shown of one job": (
        "j" * 80 + "KKK",
        "-" * 75 + "o----r-o",
    ),
    "a new error is told, and the same one is not": ("KKKkkkkVVV", "--o------c"),
    "a second fault is a second incident": ("SSSS......SS", "-o-------r-o"),
}


@pytest.mark.parametrize("name", STORIES)
def test_story(name):
    polls, events = STORIES[name]
    assert story(polls) == events


def test_holds_follow_the_limits():
    relaxed = Limits(poll=1, wait=Limit(40, 80))
    events = story("l" * 20 + "." * 60, relaxed)
    assert (events.index("o"), events.index("r")) == (10, 20 + 50)
    nightly = Limits(poll=1, wait=Limit(3600, 7200))
    assert story("SSSS" + "." * 130, nightly).index("r") == 4 + 120


def test_a_long_break_counts_towards_no_hold():
    stalled, well = verdict("a/b", finding("stalled")), verdict("a/b")
    events = replay([(0, stalled), (1, stalled), (2, well), (900, well), (901, well)], LIMITS)
    assert [event for _, event, _ in events] == [None, "opened", None, None, None]
