"""A scheduler and its workers, played to the real ledger on a clock that the test moves."""

from itertools import count

from headway.crons.agenda import Agenda
from headway.crons.board import Board
from headway.crons.ledger import Ledger
from headway.crons.scheduled import status
from headway.crons.scheduled.intake import Intake
from headway.crons.scheduled.queues import QueueView
from headway.crons.sweep import sweep
from headway.model.reports import Envelope, Report
from headway.model.scheduler_news import Listing, RunNews, SchedulerReport

HOUR = 3600.0


class Story:
    def __init__(self, store, crons=None):
        self.now = 1_800_000_000.0
        self.queue = QueueView("shop/default")
        self.ledger = Ledger(store, crons or {}, find_queue=lambda *_: self.queue)
        self.intake = Intake(self.ledger)
        self.ledger.pulse(self.now - 1000, interrupted=True)
        self._kept_for = None
        self.alive = set()
        """The processes that go on reporting as time passes."""
        self._numbers = count()
        self.wait(0)

    def wait(self, seconds, *, heard=True):
        """Without `heard`, Headway is down meanwhile."""
        self.now += seconds
        gap, self.ledger.longest_gap = self.ledger.longest_gap, 1e9 if heard else 1
        self.ledger.pulse(self.now)
        self.ledger.longest_gap = gap
        for process in sorted(self.alive) if heard else ():
            self.report(process)
        sweep(self.ledger, self.now, self._kept()[0])

    def _kept(self):
        """A test that puts in another ledger has restarted the monitor."""
        if self._kept_for is not self.ledger:
            self._kept_for, self._memory = self.ledger, (Agenda(), Board(self.ledger))
        return self._memory

    def report(self, process="a", name="beat", **fields):
        fields = {"going_at": self.now, "looped_at": self.now, "sent_at": self.now, **fields}
        report = SchedulerReport(name, "Celery beat", process, host=f"host-{process}", **fields)
        return self.intake.take(report, self.now)

    def start(self, *entries, process="a"):
        self.alive.add(process)
        self.report(process, is_whole=True, entries=list(entries))

    def every(self, seconds, key="job"):
        return Listing(
            key, task="work", words=f"Every {seconds}", due_at=self.now + seconds, every_s=seconds
        )

    def at(self, seconds, key="job", words="0 3 * * *", **fields):
        return Listing(key, task="work", words=words, due_at=self.now + seconds, **fields)

    def send(self, listing, process="a", **fields):
        """`listing` is the entry as it is after the send. Returns the run's id."""
        run_id = f"run-{next(self._numbers)}"
        news = RunNews("beat", listing.key, run_id, "sent", self.now, queue="default")
        self.report(process, entries=[listing], runs=[news], **fields)
        return run_id

    def news(self, run_id, event, key="job", **fields):
        if event not in ("expired", "lost"):
            fields.setdefault("started_at", self.now)
        return RunNews("beat", key, run_id, event, self.now, queue="default", host="w1", **fields)

    def deliver(self, *news, end=None):
        """From a worker, whose clock is its own."""
        report = Report("w", next(self._numbers), self.now, self.now, scheduled=list(news), end=end)
        self.intake.take_from_workers([(Envelope(self.now, [report]), self.now)], self.now)

    def work(self, run_id, event="succeeded", **fields):
        self.now += 0.01
        self.deliver(self.news(run_id, event, **fields))

    def crons(self):
        """The verdicts that a server has kept, which must be what judging afresh gives."""
        kept = self._kept()[1].statuses(self.now)
        assert kept == Board(self.ledger).statuses(self.now)
        return {cron.name: cron for cron in kept}

    def cron(self, name="job"):
        return self.crons()[name]

    def scheduler(self):
        return status.statuses(self.ledger, self.now)[0]

    def runs(self, name="job"):
        return self.ledger.history(name, 1000, self.now)[1][::-1]

    def states(self, name="job"):
        return [run.state for run in self.runs(name)]
