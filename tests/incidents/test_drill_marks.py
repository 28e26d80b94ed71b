"""What a drill's mark withholds, and for how long."""

import pytest

from headway.model.drills import Drill
from headway.store.incidents import drills
from tests.incidents.bench import CALM, STALLED


def mark(bench, notify=False):
    with bench.store.write() as db:
        drills.put(db, Drill("1", ("shop/mail",), notify, 1, bench.now, bench.now + 10), bench.now)


@pytest.mark.parametrize(("notify", "marks"), [(False, [False]), (True, [True, False])])
def test_trouble_that_outlasts_a_drill_is_sent_as_real(bench, notify, marks):
    mark(bench, notify)
    bench.poll(8, mail=STALLED)
    assert (bench.detail().drill, len(bench.bodies())) == (True, int(notify))
    bench.poll(4, mail=STALLED)
    assert ([body["drill"] for body in bench.bodies()], bench.detail().drill) == (marks, False)


def test_a_recovery_that_outlasts_it_wakes_nobody_and_other_queues_still_do(bench):
    mark(bench)
    bench.poll(8, mail=STALLED, sms=STALLED)
    bench.poll(CALM, mail=None, sms=None)
    assert {body["target"] for body in bench.bodies()} == {"shop/sms"}
    assert [each.drill for each in bench.incidents(target="shop/mail")] == [True]
