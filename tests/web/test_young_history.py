import time

from headway.store.queues.roll_ups import RollUps
from tests.support.history import add_polls
from tests.web.stage import healthy, sample


def test_a_stall_keeps_its_time_in_every_range(stage):
    end = time.time() // 1800 * 1800 - 1800
    stall = end - 1800 + 110
    stage.show(healthy("mail"))
    times = [end - ago for ago in range(3590, 0, -20)]
    polls = [{"shop/mail": sample(at, 20, wait=900 if at == stall else 1)} for at in times]
    add_polls(stage.service.history, polls)
    RollUps(stage.service.store).step(time.time())
    assert len(stage.service.history.points("shop/mail", 0, end, 1800)) == 2

    for span in ("6h", "1d", "7d", "30d"):
        reply = stage.get(f"/api/v1/history?queue=shop/mail&range={span}").json()
        at = reply["series"]["at"][reply["series"]["oldest_pending_s"].index(900)]
        assert 0 <= at - stall < reply["resolution_s"] <= 20, span
