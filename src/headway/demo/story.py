"""Breaks the shop in one way after another, and tells what Headway makes of it."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from headway.demo.shop import TRAFFIC, Shop
from headway.demo.tasks import NEWSLETTER, RECEIPT
from headway.demo.worker import BAD_ORDER
from headway.model.causes import Cause
from headway.model.status import QueueStatus, StatusDocument

PATIENCE_S = 25.0
TOUR_S = 52.0
"""About how long all the acts take, leaving out the time to look at each."""


@dataclass(frozen=True)
class Act:
    name: str
    description: str
    expected: Cause
    cause: Callable[[Shop], None] = lambda shop: None
    mend: Callable[[Shop], None] = lambda shop: None
    queue: str = "shop/mail"
    has_begun: Callable[[QueueStatus], object] = lambda queue: True
    """For an act that leaves its queue ok: whether there is anything to see yet."""

    def is_named(self, queue: QueueStatus) -> bool:
        return queue.cause == self.expected and bool(self.has_begun(queue))


ACTS = (
    Act("healthy", "Mail goes out as it comes in.", "flowing"),
    Act(
        "long report",
        "The sales report has run for nine minutes. It took ten before, so it is not hung.",
        "flowing",
        lambda shop: shop.table.begin_export(),
        lambda shop: shop.table.finish_export(),
        "shop/exports",
        lambda queue: queue.running.count,
    ),
    Act(
        "burst",
        "A newsletter: 90 mails at once. Nobody should be woken.",
        "draining",
        lambda shop: shop.table.enqueue("mail", 90, NEWSLETTER),
    ),
    Act(
        "stall",
        "The mail workers stay alive but take no jobs.",
        "stalled",
        lambda shop: shop.table.freeze("mail"),
        lambda shop: shop.table.thaw(),
    ),
    Act(
        "dependency down",
        "The mail API refuses connections.",
        "dependency",
        lambda shop: shop.mail_api.refuse(),
        lambda shop: shop.mail_api.work(),
    ),
    Act(
        "poison",
        f"One order has no address, and its job fails every time. Search for {BAD_ORDER}.",
        "poison",
        lambda shop: shop.table.enqueue("mail", 1, RECEIPT, recipient=None),
        lambda shop: shop.table.mend_recipients(),
    ),
    Act(
        "declined cards",
        "One charge in 25 fails for good, as on any day. Nobody should be woken.",
        "flowing",
        queue="shop/billing",
        has_begun=lambda queue: queue.dead.count,
    ),
    Act(
        "bad deploy",
        "A new release of billing loses half of the charges.",
        "failing",
        lambda shop: shop.deploy_billing(is_bad=True),
        lambda shop: shop.deploy_billing(is_bad=False),
        "shop/billing",
    ),
    Act(
        "overload",
        "A sale: mail arrives faster than four workers can send it.",
        "overloaded",
        lambda shop: shop.traffic.update(mail=32),
        lambda shop: shop.traffic.update(TRAFFIC),
    ),
)


class _Ended(Exception):
    pass


class Story:
    """The monitor gets no hint of the acts: the story only reads its verdicts."""

    def __init__(
        self,
        status: Callable[[], StatusDocument],
        say: Callable[[str], None],
        seconds: float | None,
    ) -> None:
        self._status = status
        self._say = say
        self._ends_at = time.monotonic() + seconds if seconds else float("inf")
        self._dwell = min(max(((seconds or 1000) - TOUR_S) / len(ACTS), 1.0), 8.0)
        self._crons: dict[str, str | None] = {}
        self._results: dict[str, str] = {}

    def play(self, shop: Shop) -> None:
        """Go round the acts until the time is up."""
        try:
            while True:
                for act in ACTS:
                    self._act(shop, act)
        except _Ended:
            return

    def summary(self) -> list[str]:
        names = dict.fromkeys([*(act.name for act in ACTS), *self._results])
        return [f"  {name:16} {self._results.get(name, 'not reached')}" for name in names]

    def _act(self, shop: Shop, act: Act) -> None:
        self._say(f"\n{act.name.capitalize()}. {act.description}")
        began = time.monotonic()
        act.cause(shop)
        queue = self._watch(shop, act, PATIENCE_S, act.is_named)
        if queue:
            took = time.monotonic() - began
            self._results[act.name] = f"{queue.status}, {queue.cause}, after {took:.1f} s"
            self._say(f"  {queue.id}: {queue.status} ({queue.cause}). {queue.summary}")
        # A burst ends by itself, and an overload that is left alone takes long to clear.
        brief = act.expected in ("flowing", "draining", "overloaded")
        self._watch(shop, act, min(self._dwell, 3) if brief else self._dwell, lambda _: False)
        act.mend(shop)
        # A rise in failures is shown for a minute after it ends, and the story need not wait.
        if act.expected != "failing":
            self._watch(shop, act, PATIENCE_S, _is_calm)

    def _watch(
        self, shop: Shop, act: Act, seconds: float, until: Callable[[QueueStatus], bool]
    ) -> QueueStatus | None:
        """Keep the shop going for that long at most. Returns the act's last verdict."""
        deadline = time.monotonic() + seconds
        while True:
            shop.tick()
            time.sleep(0.2)
            if time.monotonic() > self._ends_at:
                raise _Ended
            document = self._status()
            self._tell_of_crons(document)
            queue = next((queue for queue in document.queues if queue.id == act.queue), None)
            if (queue and until(queue)) or time.monotonic() > deadline:
                return queue

    def _tell_of_crons(self, document: StatusDocument) -> None:
        for cron in document.crons:
            before, self._crons[cron.name] = self._crons.get(cron.name), cron.cause
            if cron.cause == before:
                continue
            self._say(f"  Meanwhile, cron/{cron.name}: {cron.status}. {cron.summary}")
            if cron.cause:
                self._results.setdefault("cron crash", f"{cron.status}, {cron.cause}")
            else:
                self._results["cron crash"] = f"{before}, then ok again with no reset"


def _is_calm(queue: QueueStatus) -> bool:
    few = (queue.pending.count or 0) < 4 and not queue.retrying.count
    return queue.status == "ok" and few
