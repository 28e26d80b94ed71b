from collections import Counter

from headway.alerts import text
from headway.alerts.pace import Rate
from headway.crons.messages import Finish
from tests.alerts.estate import Estate, events
from tests.incidents.bench import STALLED, finding

POISON = finding("poison", "warning", "7")


def test_unrelated_faults_past_the_rate_go_into_a_summary_that_loses_none():
    estate = Estate()
    for n in range(200):
        estate.cron(f"c{n}", "failed", f"host{n}")
        estate.wait()
        if n % 3 == 0:
            estate.recover(f"cron/c{n}")
    estate.wait(75)
    told = [each for each in estate.sent if each.event != "resolved"]
    for first in told:
        in_span = [each for each in told if 0 <= each.at - first.at < 300]
        assert sum(not each.is_summary for each in in_span) <= 10
        assert sum(each.is_summary for each in in_span) <= 4
    lines = [brief.target for each in told for brief in each.incidents]
    lines += [each.target for each in told if not each.is_summary]
    assert Counter(lines) == {f"cron/c{n}": 1 for n in range(200)}
    estate.recover()
    estate.wait(80)
    opened, resolved = (
        {m.incident_id for m in estate.sent if m.event == e} for e in ("opened", "resolved")
    )
    assert opened == resolved


def test_warnings_do_not_hold_up_a_critical_fault():
    estate = Estate(rate=Rate(messages=2))
    for name in "abcd":
        estate.queue(f"shop/{name}", POISON)
    estate.queue("shop/e", STALLED)
    own, first, summary = estate.wait()
    assert (own.target, first.target) == ("shop/a", "shop/e")
    assert text.title(summary) == "Summary of alerts: warning"
    assert text.body(summary).splitlines()[2:] == [
        f"shop/{name}, warning: It is poison." for name in "bcd"
    ]
    estate.cron("backup", "failed")
    [worse] = estate.wait()
    assert (worse.status, worse.cause, worse.escalations) == ("critical", "failed", 1)
    estate.queue("shop/a", finding("poison", subject="7"))
    estate.queue("shop/b", finding("poison", subject="7"))
    assert events(estate.wait()) == ["changed shop/a"]
    assert [brief.target for each in estate.wait(75) for brief in each.incidents] == ["shop/b"]
    estate.wait(300)
    estate.cron("later", "failed")
    assert events(estate.wait()) == ["opened cron/later"]


def test_reminders_take_turns_and_leave_room_for_news():
    estate = Estate(rate=Rate(messages=2), remind=60)
    for name in "abcd":
        estate.queue(f"shop/{name}", POISON)
        estate.wait(300, 60)
    reminded = Counter(each.target for each in estate.wait(1200, 60))
    assert (len(reminded), reminded.total()) == (4, 8)
    estate.queue("shop/e", POISON)
    assert "opened shop/e" in events(each for each in estate.wait() if not each.is_summary)


def test_the_rate_holds_for_crons_that_flap_and_through_a_restart(bench):
    settings = {"ops": 'rate = { messages = 3, per = "10m" }'}
    bench.start(**settings)
    for n in range(20):
        bench.crons.ledger.finish(f"c{n}", "1", Finish("failed"), bench.now + 0.1)
        bench.crons.ledger.finish(f"c{n}", "2", Finish("succeeded"), bench.now + 0.2)
        bench.feed()
        if n == 2:
            bench.start(**settings)
    bench.feed(31)
    summaries = bench.bodies()[6:]
    assert [body["event"] for body in summaries] == ["opened", "changed", "changed", "resolved"]
    assert {body["grouped_by"] for body in summaries} == {"rate"}
    briefs = [brief for body in summaries for brief in body.get("incidents", [])]
    assert sorted(int(brief["target"][6:]) for brief in briefs) == list(range(3, 20))
    assert all("A run failed" in brief["summary"] for brief in briefs)
