"""What the incident loop writes and reads while nothing new happens."""

from msgspec.structs import replace

from headway.crons.messages import Finish
from headway.store.incidents import cron_runs, records
from tests.incidents.bench import CALM, STALLED


def waited(seconds):
    return replace(STALLED, summary=f"Jobs have waited {seconds} s.", evidence={"wait": seconds})


def test_figures_that_drift_are_stored_once_a_minute_and_news_at_once(bench, monkeypatch):
    bench.poll(CALM, mail=waited(0))
    bench.poll(mail=waited(1))
    assert bench.detail().evidence == {"wait": 1}, "a young incident follows every poll"
    bench.poll(120, mail=waited(1))
    stored, store = [], records.set_problem
    monkeypatch.setattr(records, "set_problem", lambda *a: stored.append(bench.now) or store(*a))
    said = {}
    for seconds in range(2, 122):
        bench.poll(mail=waited(seconds))
        said[bench.now] = seconds
    assert len(stored) == 3
    incident = bench.detail()
    assert bench.now - incident.as_of.timestamp() < 60
    assert incident.evidence == {"wait": said[incident.as_of.timestamp()]}

    bench.poll(mail=replace(waited(500), subject="worker-2"))
    assert (bench.detail().subject, bench.detail().evidence) == ("worker-2", {"wait": 500})


def test_an_open_incident_says_how_old_its_figures_are(bench, pages):
    bench.poll(CALM, mail=waited(9))
    text = pages().get("/incidents/1").text
    assert f"As of {bench.detail().as_of:%d %b %H:%M:%S} UTC" in text


def test_bad_runs_are_looked_for_only_among_the_crons_that_have_changed(bench, monkeypatch):
    bench.start("[crons.calm]\n[crons.report]\n")
    bench.poll(2)
    asked, find = [], cron_runs.unweighed
    monkeypatch.setattr(cron_runs, "unweighed", lambda *a: asked.append(a[1]) or find(*a))
    bench.poll()
    bench.crons.ledger.finish("report", "1", Finish("failed"), bench.now)
    bench.poll(2)
    assert asked == [set(), {"report"}, set()]
    assert bench.told() == ["opened cron/report critical failed"]
