import pytest
from hypothesis import given
from hypothesis import strategies as st

from headway.config.load import load_config
from headway.config.queues import limits_for
from headway.model.durations import parse_duration, say_duration, write_duration
from headway.model.limits import DEFAULT_RUN, DEFAULT_WAIT, Limit
from headway.model.settings import UnusableInput
from tests.support.processes import run_headway

SHOP = '[sources.shop]\nkind = "celery"\nurl = "redis://:hunter2@broker:6379/0"\n'


@pytest.fixture
def load(tmp_path):
    def load(text, **environ):
        path = tmp_path / "headway.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(path, environ=environ)

    return load


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("500ms", 0.5), ("1.5h", 5400), (".5d", 43200), ("1h30m", 5400), (" 10 s ", 10)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "5", "-1s", "0s", "1,5s", "5 min", "1M", "1e9s", "9999d"])
def test_what_is_not_a_duration(text):
    with pytest.raises(ValueError, match=r"duration|more than zero"):
        parse_duration(text)


@given(st.integers(1, 10**10))
def test_a_written_duration_reads_back(millis):
    assert parse_duration(write_duration(millis / 1000)) == pytest.approx(millis / 1000)


def test_spoken_durations():
    said = map(say_duration, [0, 0.02, 0.5, 3.04, 45, 60, 90, 2400, 3600, 9000, 259200])
    assert "|".join(said) == "0 s|20 ms|0.5 s|3 s|45 s|1 min|90 s|40 min|1 h|2.5 h|3 days"


def test_all_faults_are_told_at_once_with_file_key_and_nearest_name(tmp_path):
    (tmp_path / "bad.toml").write_text(
        '[server]\npol = "5s"\nlisten = "8460"\n'
        f'{SHOP}prefx = "a"\n'
        '[sources.app]\nkind = "celry"\nurl = "redis://:hunter2@x"\n'
        '[queues."shp/sms"]\nwait = { warn = 10, critcal = "1m" }\ncompletion = "explict"\n'
        'max_attempts = "five"\nrun = { warn = "2m", critical = "1m" }\n'
        "[queus.x]\n"
    )
    for command in ("check", "serve"):
        result = run_headway(command, "-c", "bad.toml", cwd=tmp_path)
        assert (result.returncode, result.stdout) == (3, "")
        lines = result.stderr.splitlines()
        assert all(line.startswith("headway: bad.toml: ") for line in lines)
        assert [line.removeprefix("headway: bad.toml: ") for line in lines] == [
            'queus: unknown section; did you mean "queues"?',
            'server.pol: unknown key; did you mean "poll"?',
            'server.listen: "8460" is not HOST:PORT, such as "127.0.0.1:8460"',
            'sources.shop.prefx: unknown key; did you mean "prefix"?',
            'sources.app.kind: "celry" is not valid; did you mean "celery"?',
            'queues."shp/sms".wait.warn: "10" is not a duration: write a number and a unit '
            '(ms, s, m, h or d), such as "30s" or "1.5h"',
            'queues."shp/sms".wait.critcal: unknown key; did you mean "critical"?',
            'queues."shp/sms".completion: "explict" is not valid; did you mean "explicit"?',
            'queues."shp/sms".max_attempts: Expected a whole number, got text in quotes',
            'queues."shp/sms".run.warn: must not be longer than critical (1m)',
            'queues."shp/sms": there is no source "shp"; did you mean "shop"?',
        ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('poll = "5s"', "it belongs under [server]"),
        ("[[sources]]", "write single brackets"),
        ('[sources]\nkind = "rq"', "must be a table under [sources.NAME]"),
        ('[sources.a]\nkind = "rq"', "sources.a.url: is required"),
        ('[sources.cron]\nkind = "rq"\nurl = "redis://x"', "is Headway's own"),
        (f"{SHOP}[queues.mail]", 'did you mean "shop/mail"?'),
        (f'{SHOP}[queues."*"]\nwait = "10s"', "must be a table, with keys from: warn, critical"),
        ('[server]\ntoken = "${NOPE}"', "the environment variable NOPE is not set"),
        ('[server]\ntoken = ""', "is empty"),
        ('[server]\nstore = "mysql://u:hunter2@db/x"', "must start with sqlite:///"),
        ('[server]\npoll = "1ms"', "at least 50ms"),
        ("[server\n", "is not valid TOML"),
        ("[server]\n".encode("utf-16"), "save it as UTF-8"),
        ("#" * 5_000_001, "limit of 5 MB"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_a_fault_is_named(load, text, words):
    with pytest.raises(UnusableInput) as refusal:
        load(text)
    assert words in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


def test_a_file_saved_on_windows_reads_the_same(load):
    assert load(b"\xef\xbb\xbf" + SHOP.replace("\n", "\r\n").encode().rstrip()) == load(SHOP)


def test_variables_work_in_any_string(load):
    text = '[server]\npoll = "${N}s"\nhosts = ["${N}.example", "$${N}"]'
    server = load(text, N="2").server
    assert (server.poll, server.hosts) == (2, ("2.example", "${N}"))


def test_the_most_specific_entry_wins_key_by_key(load):
    queues = load(
        f"""{SHOP}
        [queues."shop/sms"]
        wait = {{ warn = "10s" }}
        [queues."*"]
        wait = {{ warn = "2m", critical = "20m" }}
        max_attempts = 9
        mode = "observe"
        [queues."shop/s*"]
        wait = {{ critical = "30s" }}
        max_attempts = 2
        """
    ).queues
    sms, slow, mail = (limits_for(f"shop/{name}", queues, 5) for name in ("sms", "slow", "mail"))
    assert (sms.wait, sms.max_attempts, sms.mode) == (Limit(10, 30), 2, "observe")
    assert slow.wait == Limit(15, 30), "a warn above the more specific critical does not apply"
    assert (mail.wait, mail.run, mail.retry) == (Limit(120, 1200), DEFAULT_RUN, None)


@pytest.mark.parametrize(
    ("name", "wait"),
    [
        ("within_5_minutes", Limit(150, 300)),
        ("mail.within_30_seconds", Limit(15, 30)),
        ("within-1h", Limit(1800, 3600)),
        ("within_24_hours_low", Limit(43200, 86400)),
        ("within_5_miles", DEFAULT_WAIT),
        ("within_2_months", DEFAULT_WAIT),
        ("mail", DEFAULT_WAIT),
    ],
)
def test_a_name_may_be_its_own_critical_wait(name, wait):
    assert limits_for(f"shop/{name}", {}, 5).wait == wait
