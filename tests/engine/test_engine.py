import ast
from pathlib import Path

import pytest
from msgspec import structs

import headway.engine
from headway.config.load import Config, load_config
from headway.config.queues import limits_for
from headway.engine.engine import Inputs, SourceRead
from headway.engine.observe.registry import ProcessRegistry
from headway.model.figures import EMPTY, figure
from headway.model.limits import Limits
from headway.model.losses import BrokerTrouble
from headway.model.processes import Received
from headway.model.readings import Job, QueueReading, Reading
from headway.model.reports import Failure, Report, RunningJob, Tally
from headway.monitor.watch import engine_for
from headway.sources import kind_of

T0 = 1_800_000_000.0
ENGINE = Path(headway.engine.__file__).parent
JUDGING = ("assessments.py", "restart.py", "rules.py")


def sources_that_get_a_plain_loops_reports(*kinds):
    engine = engine_for(Config(), ProcessRegistry((), T0))
    for kind in kinds:
        engine.add_source(kind, kind_of(kind))
    for seq in range(3):
        now = T0 + 5 * seq
        tallies = {"mail": Tally(started=1, succeeded=1)}
        reports = [Received(Report("p", seq, now, now, worker="w", queues=tallies), now, now)]
        reads = [SourceRead(kind, now, Reading((QueueReading("mail", EMPTY),))) for kind in kinds]
        verdicts = engine.step(Inputs(reads, reports * bool(seq)), now).verdicts
    notes = [note for each in verdicts for note in each.source.notes]
    return [each.source.name for each in verdicts if each.queues[0].reported], notes


@pytest.mark.parametrize(
    ("kinds", "home"),
    [
        (("celery", "sql"), "sql"),
        (("celery", "procrastinate"), "procrastinate"),
        (("django-tasks", "rq"), "django-tasks"),
        (("bullmq", "pg-boss"), "pg-boss"),
        (("streams", "dramatiq"), "streams"),
    ],
)
def test_a_plain_loop_serves_the_source_whose_workers_have_no_hook(kinds, home):
    assert sources_that_get_a_plain_loops_reports(*kinds) == ([home], [])


def test_a_plain_loop_is_not_guessed_to_serve_one_of_two_tables():
    homes, notes = sources_that_get_a_plain_loops_reports("sql", "procrastinate")
    assert homes == []
    assert "Set HEADWAY_SOURCE" in notes[0]


def test_a_source_that_is_read_rarely_stays_fresh_and_unbroken():
    engine = engine_for(Config(), ProcessRegistry((), T0))
    for read in range(4):
        now = T0 + 120 * read
        queue = QueueReading("mail", figure(3, 120 * read), started_at=T0, completions=0)
        out = engine.step(Inputs([SourceRead("shop", now, Reading((queue,), interval_s=120))]), now)
        assert out.verdicts[0].good_until > now + 2 * 120
    assert out.samples["shop/mail"].span == 120
    assert out.verdicts[0].queues[0].cause == "stalled"


def test_every_plain_field_of_the_limits_is_a_setting(tmp_path):
    written = {
        "max_attempts": ("9", 9),
        "expected_errors": ('["Card*"]', ("Card*",)),
        "dead_jobs": ('"any"', "any"),
        "expect": ('"off"', 0),
        "completion": ('"explicit"', "explicit"),
        "mode": ('"observe"', "observe"),
        "canary": ('"1m"', 60),
        "quarantine": ("true", True),
        "keep_failed": ("true", True),
        "release_from_page": ("true", True),
    }
    fields = Limits.__struct_fields__
    assert written.keys() == set(fields[fields.index("tasks") + 1 :])
    lines = [f"{key} = {text}" for key, (text, _) in written.items()]
    (tmp_path / "headway.toml").write_text("\n".join(['[queues."*"]', *lines]))
    limits = limits_for("shop/mail", load_config(tmp_path / "headway.toml").queues, 5)
    assert limits == structs.replace(Limits(), **{key: v for key, (_, v) in written.items()})


def inline_numbers(tree):
    """The numbers in comparisons and arithmetic, other than 0 and 1."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare | ast.BinOp):
            for part in ast.iter_child_nodes(node):
                value = part.value if isinstance(part, ast.Constant) else None
                is_halving = isinstance(getattr(node, "op", None), ast.FloorDiv | ast.Pow)
                if type(value) in (int, float) and value not in (0, 1) and not is_halving:
                    yield part.lineno


def test_every_threshold_is_in_the_policy():
    files = [*ENGINE.rglob("*.py"), *(ENGINE.parent / "incidents" / name for name in JUDGING)]
    found = [
        f"{file.name}:{line}"
        for file in files
        if file.name != "policy.py"
        for line in inline_numbers(ast.parse(file.read_text()))
    ]
    assert len(files) > 20
    assert found == []


def test_a_death_that_is_heard_after_the_read_began_counts_once():
    engine = engine_for(Config(), ProcessRegistry((), T0))
    engine.add_source("shop", kind_of("celery"))
    for poll in range(1, 13):
        at = T0 + 5 * poll
        running = [RunningJob("mail", "7", at - 1)]
        died = Report(f"p{poll}", 1, at, at, "celery", worker="w", end="died", running=running)
        held = (Job("7", "pending", T0, held_at=at),)
        read = SourceRead("shop", at, Reading((QueueReading("mail", EMPTY, held=held),)))
        out = engine.step(Inputs([read], [Received(died, at, at)] * (poll % 2)), at + 0.1)
    [finding, *_] = out.verdicts[0].queues[0].findings
    assert (finding.cause, finding.basis.kills) == ("poison", 6)


def work_of_one_poll(reading, *tallies, after_break=False):
    engine = engine_for(Config(), ProcessRegistry((), T0))
    engine.add_source("shop", kind_of("celery"))
    if not after_break:
        engine.step(Inputs([SourceRead("shop", T0, Reading((QueueReading("mail"),)))]), T0)
    now, said = T0 + 5, {"worker": "w", "serves": ["mail"], "release": "v2"}
    reports = [
        Received(Report("p", seq, now, now, "celery", queues={"mail": tally}, **said), now, now)
        for seq, tally in enumerate(tallies)
    ]
    out = engine.step(Inputs([SourceRead("shop", now, Reading((reading,)))], reports), now)
    return out.work.get("shop/mail")


@pytest.mark.parametrize("after_break", [False, True])
def test_work_by_task_equals_what_the_workers_counted(after_break):
    died = Failure("7", "KeyError", task="bill", final=True, ref="order-123", where="a.py:4")
    work = work_of_one_poll(
        QueueReading("mail", EMPTY),
        Tally(succeeded=3, runs={40: 3}, waits={8: 3}, tasks={"send": (3, 0)}),
        Tally(
            succeeded=3, failed=1, dead=1, tasks={"send": (2, 0), "bill": (0, 1)}, failures=[died]
        ),
        after_break=after_break,
    )
    counts = {name: (each.succeeded, each.failed, each.died) for name, each in work.tasks.items()}
    assert counts == {"send": (5, 0, 0), "bill": (0, 1, 1), "": (1, 0, 0)}
    assert (work.tasks["send"].runs, work.tasks["send"].waits) == ({40: 3}, {8: 3})
    [failed] = work.failures
    assert (failed.ref, failed.release, failed.where, failed.final) == (
        "order-123",
        "v2",
        "a.py:4",
        True,
    )
    assert not work.is_estimate


def test_a_backlog_by_task_is_scaled_up_from_the_messages_read():
    held = (Job("1", "pending", T0, task="bill"),)
    sampled = {"send": 90, "bill": 10}
    work = work_of_one_poll(QueueReading("mail", figure(1000, 3), held=held, pending_tasks=sampled))
    assert (work.pending, work.pending_is_estimate) == ({"send": 900, "bill": 101}, True)


def test_an_idle_queue_has_no_work():
    assert work_of_one_poll(QueueReading("mail", EMPTY)) is None


def test_a_full_broker_is_critical_even_with_no_known_queue():
    engine = engine_for(Config(), ProcessRegistry((), T0))
    full = Reading((), troubles=(BrokerTrouble("memory", True),))
    [queue] = engine.step(Inputs([SourceRead("shop", T0, full)]), T0).verdicts[0].queues
    assert (queue.id, queue.status, queue.cause) == ("shop/*", "critical", "broker_full")
    out = engine.step(Inputs([SourceRead("shop", T0 + 5, Reading(()))]), T0 + 5)
    assert out.verdicts[0].queues == ()
