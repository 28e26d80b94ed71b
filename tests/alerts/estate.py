"""The real assessments and grouping for many targets, polled every 5 s, with no store."""

from itertools import count

from msgspec.structs import replace

from headway.alerts.threads import turns
from headway.alerts.webhook import Webhook
from headway.incidents.assessments import of_cron, of_queue
from headway.model.cron_status import CronStatus
from headway.model.incidents import OpenIncident
from headway.model.limits import Limits
from tests.incidents.bench import verdict

POLL = 5


class Estate:
    def __init__(self, **settings):
        self.channel = Webhook(kind="webhook", url="http://127.0.0.1/unused", **settings)
        self.now, self.sent, self.open = 1_800_000_000.0, [], {}
        self._threads, self._ids = {}, count(1)

    def queue(self, id, finding, workers=()):
        status = replace(verdict(id, finding), workers=tuple(workers))
        self.put(id, of_queue(status, Limits()).problem)

    def cron(self, name, cause, host=None, shares=None):
        status = CronStatus(
            name=name, status="critical", summary="It broke.", cause=cause, host=host
        )
        problem = of_cron(status).problem
        self.put(f"cron/{name}", problem if shares is None else replace(problem, shares=shares))

    def put(self, target, problem):
        before = self.open.get(target) or OpenIncident(next(self._ids), target, problem, self.now)
        self.open[target] = replace(before, problem=problem)

    def mark(self, target, **fields):
        self.open[target] = replace(self.open[target], **fields)

    def recover(self, *targets):
        for target in targets or list(self.open):
            del self.open[target]

    def wait(self, seconds=POLL, step=POLL):
        """Returns the messages of that time."""
        before = len(self.sent)
        for _ in range(int(seconds / step)):
            self.now += step
            threads, incidents = list(self._threads.values()), list(self.open.values())
            for thread, is_news in turns(
                self.channel, threads, incidents, {}, self.now, sent=self.sent
            ):
                assert not (
                    thread.last.event == "opened" and is_news and thread.id in self._threads
                )
                self._threads[thread.id] = thread
                if thread.last.event == "resolved":
                    del self._threads[thread.id]
                self.sent += [thread.last] * is_news
        return self.sent[before:]

    def named(self, *events):
        return {target for each in self.sent if each.event in events for target in each.targets}


def events(messages):
    return [f"{each.event} {each.target}" for each in messages]
