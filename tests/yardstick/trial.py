"""A world under watch, and what Headway and two plain rules say of it."""

import copy
import random
from dataclasses import dataclass

from msgspec.structs import replace

from headway.config.queues import LimitSettings, QueueSettings
from tests.yardstick.faults import FAULTS
from tests.yardstick.monitor import ID, Monitor
from tests.yardstick.views import View
from tests.yardstick.world import HOUR, MINUTE
from tests.yardstick.worlds import plan_of

AGE_RULE = "wait over 5 min"
POLL_S = 5.0
HISTORY_POLL_S = 60.0
"""The days before the graded ones are polled less often, which makes weeks affordable."""
FAULT_S = 3 * HOUR
"""How long a fault has to do harm."""
PATIENCE_S = 30 * MINUTE
"""A message that comes later than this after the harm is a miss."""


class PlainRule:
    """Alerts when a test has held for some time, and again only once it has stopped holding."""

    def __init__(self, figure, above, hold_s):
        self._figure, self._above, self._hold_s = figure, above, hold_s
        self._since, self.is_firing, self.alerts = None, False, []

    def see(self, verdict, now):
        over = (getattr(verdict.pending, self._figure) or 0) > self._above
        self._since = (self._since or now) if over else None
        was_firing, self.is_firing = self.is_firing, over and now - self._since >= self._hold_s
        if self.is_firing and not was_firing:
            self.alerts.append(now)


@dataclass
class Calm:
    """What was said of a harmless stretch of time."""

    seconds: float
    not_ok_s: float
    incidents: list
    """The opening message of each."""
    plain: dict


@dataclass
class Detection:
    """What was said of a fault. Times count from when it was laid, and are None for never."""

    evident_s: float
    sent_s: float | None
    message: object
    right: bool
    in_time: bool
    """It was named within the deadline that set limits promise."""
    plain: dict


def chosen_limits(plan, world):
    """Limits as an owner who knows this world would set them."""
    warn = plan.longest_wait_s * plan.draw.uniform(1.5, 3)
    run = max(warn, *(task.run_s * (1 + 30 * task.spread**2) for task in world.tasks))
    return {
        "wait": LimitSettings(warn=warn, critical=warn * plan.draw.uniform(2, 4)),
        "run": LimitSettings(warn=run, critical=3 * run),
    }


class Trial:
    def __init__(self, name, view, seed, *, set_limits=False):
        self._plan = plan = plan_of(name, seed)
        self._draw = random.Random(f"{view}/{seed}")
        self.view = View(view, self._draw)
        self.world = plan.build(prefetch=self.view.prefetch, late_acks=self.view.late_acks)
        self.world.hides_held = view == "acks"
        settings = chosen_limits(plan, self.world) if set_limits else {}
        entries = {ID: QueueSettings(**settings)}
        # Headway is installed beside a system that is running already.
        self.world.advance(self.world.now + 20 * MINUTE)
        self.view.reports(self.world)
        self._poll_s = POLL_S
        self.monitor = Monitor(self.view.source.kind, entries, POLL_S, self.world.now)
        self.rules = {
            AGE_RULE: PlainRule("oldest_s", 5 * MINUTE, 0),
            "over 100 for 5 min": PlainRule("count", 100, 5 * MINUTE),
        }
        self._restart_at = self._next_restart()
        self.verdict = None

    def poll(self):
        world, draw = self.world, self._draw
        if world.now >= self._restart_at:
            self.restart(draw.uniform(3, 120))
        end = world.now + self._poll_s
        # Workers report on their own beat, up to a second before the source is read.
        world.advance(end - draw.random())
        reports = self.view.reports(world)
        world.advance(end)
        self.verdict = self.monitor.poll(self.view.read(world), reports, end)
        for rule in self.rules.values():
            rule.see(self.verdict, end)

    def restart(self, away_s, poll_s=None):
        self._poll_s = poll_s or self._poll_s
        if not away_s or self._draw.random() < 0.7:
            self.monitor.stop()
        self.world.advance(self.world.now + away_s)
        self.view.restart()
        self.monitor.start(self._poll_s, self.world.now)
        self._restart_at = self._next_restart()

    def gather_history(self, seconds):
        if seconds:
            self.restart(0, HISTORY_POLL_S)
            self.watch(seconds)
            self.restart(0, POLL_S)

    def watch(self, seconds):
        world, messages = self.world, self.monitor.messages
        began, before, not_ok_s = world.now, len(messages), 0.0
        while world.now < began + seconds:
            self.poll()
            not_ok_s += self._poll_s * (self.verdict.status != "ok")
        opened = [message for message in messages[before:] if message.event == "opened"]
        plain = {name: sum(at > began for at in rule.alerts) for name, rule in self.rules.items()}
        return Calm(world.now - began, not_ok_s, opened, plain)

    def with_fault(self, name):
        """Lay a fault over a copy of this trial. None if it does no harm."""
        return copy.deepcopy(self)._suffer(FAULTS[name])

    def _suffer(self, fault):
        world, limits, messages = self.world, self.monitor.limits, self.monitor.messages
        if fault.settings:
            self.monitor.entries[ID] = replace(self.monitor.entries[ID], **fault.settings)
            self.restart(0)
        # A wait that the world was going to have anyway is no evidence of the fault.
        while world.oldest_wait_s > MINUTE:
            self.poll()
        for routine in world.routines:
            routine.enabled = False
        began, before = world.now, len(messages)
        is_evident = fault.lay(world, limits.wait.critical)
        while is_evident and not is_evident() and world.now < began + FAULT_S:
            self.poll()
        if not (is_evident and is_evident()):
            return None
        evident_at = world.now
        deadline = evident_at + limits.wait.critical + 4 * POLL_S

        def news():
            return [message for message in messages[before:] if message.event != "resolved"]

        def plain_rule_is_due():
            return world.visible_wait_s > 5 * MINUTE and not self.rules[AGE_RULE].is_firing

        while world.now < evident_at + PATIENCE_S and (not news() or plain_rule_is_due()):
            self.poll()
        first, causes = next(iter(news()), None), fault.causes.get(self.view.name, ())
        return Detection(
            evident_s=evident_at - began,
            sent_s=first and first.at - began,
            message=first,
            right=first is not None and first.cause in causes,
            in_time=first is not None and first.at <= deadline,
            plain={
                name: next((at - began for at in rule.alerts if at > began), None)
                for name, rule in self.rules.items()
            },
        )

    def _next_restart(self):
        every = self._plan.monitor_restarts_s
        return self.world.now + self._draw.uniform(*every) if every else float("inf")
