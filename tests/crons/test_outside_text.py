"""No credential that a job prints is kept, whichever way it comes and wherever it is cut."""

import pytest

from headway.crons import outside_text, pings

SECRET = "hunter2hunter2"
LINES = [
    f"+ PGPASSWORD={SECRET} psql",
    f"cannot reach postgresql://app:{SECRET}@db/shop",
    f"Authorization: Bearer {SECRET}",
]


def leaks(text):
    return any(SECRET[start : start + 4] in (text or "") for start in range(len(SECRET) - 3))


@pytest.mark.parametrize("line", LINES)
def test_every_field_is_masked(bench, line):
    job = bench()
    job.start("a", host=line)
    job.beat("a", progress=line)
    assert "***" in job.status().progress
    job.finish("a", "failed", reason=line, output=line, progress=line)
    job.ping("failed", output=line)
    pings.keep_log(job.ledger, "job", line, job.now)
    kept = repr(job.ledger.history("job", 10, job.now))
    assert kept.count("***") == 6 and not leaks(kept)


@pytest.mark.parametrize("line", LINES)
@pytest.mark.parametrize("filler", ["done\n", "done "])
def test_a_secret_that_straddles_a_cut_is_not_kept(line, filler):
    for inside in range(0, len(line), 3):
        after = (filler * 2000)[: 10_000 - inside - 1]
        text = f"{filler * 1500}{line}{filler[-1]}{after}"
        # Whole, and as a client sends it that has cut it to 10,000 bytes itself.
        for sent in (text, text[-10_000:]):
            kept = outside_text.end_of(sent)
            assert not leaks(kept) and kept.endswith(after[-5000:])
        assert not leaks(outside_text.start_of(f"{'.' * (199 - inside)} {line}"))


def test_with_output_none_the_server_keeps_none_whoever_sends_it(bench):
    job = bench(output="none")
    job.finish("a", "failed", output="rows")
    job.ping("failed", output="rows")
    pings.keep_log(job.ledger, "job", "rows", job.now)
    assert "rows" not in repr(job.ledger.history("job", 10, job.now))
    assert job.states() == ["failed", "failed"]
