import json

import pytest
from celery import Celery
from click.testing import CliRunner

from headway.cli.check import command


@pytest.mark.slow
def test_an_empty_celery_queue_is_not_called_idle(redis_server):
    """That is all that Redis shows of a queue whose workers keep up."""
    with Celery(broker=redis_server.url, set_as_current=False) as app:
        app.send_task("invoice", queue="mail")
    with redis_server.connect() as client:
        client.rpop("mail")
    args = [redis_server.url, "--for", "200ms"]
    text = CliRunner().invoke(command, args).output
    assert "idle" not in text
    assert "cannot see which jobs are running" in text
    assert "headway check --server" in text
    document = json.loads(CliRunner().invoke(command, [*args, "--json"]).output)
    assert "cannot be seen" in document["queues"][0]["summary"]
    assert "--server" in document["sources"][0]["notes"][-1]
