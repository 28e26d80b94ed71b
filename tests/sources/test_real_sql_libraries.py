"""Each library makes its own tables and works its own jobs. Its app in libraries/ has four steps.

fill     migrate, and add a job that dies, one that backs off, one that passes and one for later
work     run the jobs that are due
hang     add a job that does not end
cancel   call off the job for later
"""

import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from headway.sources import discover
from tests.sources.drivers import Watch
from tests.support import node
from tests.support.newest import NEWEST, latest
from tests.support.processes import environment
from tests.support.servers import program
from tests.support.waiting import until

APPS = Path(__file__).with_name("libraries")


class Library(NamedTuple):
    kind: str
    program: str
    app: str
    tables: tuple[str, ...]
    task: str
    error: str | None = None
    drop: str = "deleted"
    packages: tuple[str, ...] = ()


GRAPHILE = Library(
    "graphile-worker",
    "node",
    "graphile_app.js",
    ("graphile_worker.jobs",),
    "mail",
    packages=latest(("graphile-worker@0.16.6",)),
)
DELAYED_JOB = Library("delayed-job", "ruby", "delayed_job_app.rb", ("delayed_jobs",), "Shop::Mail")
LARAVEL = Library(
    "laravel",
    "php",
    "laravel_app.php",
    ("shop_jobs", "shop_failed_jobs"),
    r"App\Jobs\SendMail",
    "RuntimeException",
)
OBAN = Library(
    "oban",
    f"{NEWEST}/python/bin/python",
    "oban_app.py",
    ("oban_jobs",),
    "__main__.Mail",
    "ValueError",
    "revoked",
)
# Only `make newest` installs the others.
CASES = [(GRAPHILE, "postgres")]
if NEWEST:
    CASES += [(each, "postgres") for each in (DELAYED_JOB, LARAVEL, OBAN)] + [(LARAVEL, "mariadb")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("library", "database"),
    CASES,
    indirect=["database"],
    ids=lambda each: getattr(each, "kind", each),
)
def test_jobs_are_followed_through_every_state(library, database, spawn, request):
    variables = node.environment_with(library.packages) if library.packages else {}
    command = [program(library.program), APPS / library.app, database.url]

    def step(name):
        env = environment(**variables)
        done = subprocess.run([*command, name], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def counts(queue):
        states = (queue.pending, queue.running, queue.retrying, queue.scheduled, queue.dead)
        return [figure.count for figure in states]

    step("fill")
    found = discover(database.reader(*library.tables), 20)
    assert list(found) == [library.kind]
    watch = Watch(found[library.kind])
    request.addfinalizer(watch.source.close)
    mail = watch(later=1)
    assert (counts(mail), mail.pending_tasks) == ([3, 0, 0, 1, 0], {library.task: 3})

    step("work")
    mail = watch()
    assert counts(mail) == [0, 0, 1, 1, 1]
    assert (bool(mail.succeeded_at), bool(mail.started_at), mail.drops) == (True, True, ())
    jobs = {job.state: job for job in mail.jobs}
    assert (jobs["dead"].task, jobs["dead"].error) == (library.task, library.error)
    assert (jobs["retrying"].task, mail.dead.oldest_s) == (library.task, pytest.approx(0, abs=60))
    assert "secret" not in repr(watch.reading)

    step("cancel")
    [drop] = watch().drops
    assert (drop.reason, drop.count, drop.task) == (library.drop, 1, library.task)

    step("hang")
    worker = spawn(*command, "work", env=variables)
    until(lambda: watch().running.count, 60, worker.output)
    [job] = [job for job in watch().jobs if job.state == "running"]
    assert (job.task, job.attempts, watch().drops) == (library.task, 1, ())

    if library is GRAPHILE:
        step("lock")
        assert watch("sms", later=60).throttled
        database.run("UPDATE graphile_worker._private_jobs SET locked_at = NULL")
        assert not watch("sms", later=60).throttled
