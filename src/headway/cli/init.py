"""headway init"""

import time
from collections.abc import Iterator
from contextlib import closing
from itertools import count

import click

from headway import sources
from headway.config.load import load_config
from headway.config.write import changed_settings, toml_key, toml_table
from headway.model.redaction import redact
from headway.model.settings import UnusableInput
from headway.model.wording import printable, say_count
from headway.monitor.pollers import discover, suffixes
from headway.sources.base import SourceSettings, Unreadable

TIMEOUT_S = 10.0

_OPENING = """\
# Written by `headway init`. Try it with `headway check`, then run `headway serve`.

[server]
# Only this machine can reach this address. For workers or browsers on other machines,
# use "0.0.0.0:8460", set HEADWAY_TOKEN, and list the names they use for it in `hosts`.
listen = "127.0.0.1:8460"
store = "sqlite:///headway.db"  # or postgresql://...
poll = "5s"

[queues."*"]
# Record what would have been sent, for queues and crons alike, and send nothing.
# Change it to "alert" once you have added a channel under [alerts].
mode = "observe"

# No limit has to be set: Headway learns what is usual for each queue and task.
# If you do set one, Headway uses it instead, and alerts as soon as `warn` is passed.
"""
_LIMITS = """\
# wait = { warn = "1m", critical = "5m" }  # the oldest pending job
# run = { warn = "5m", critical = "30m" }  # the oldest running job
"""


@click.command("init")
@click.argument("urls", nargs=-1, required=True, metavar="URL...")
def command(urls: tuple[str, ...]) -> None:
    """Find the queues at each URL and print a config for them."""
    parts = [_OPENING]
    variables = (f"HEADWAY_PASSWORD{f'_{n}' if n > 1 else ''}" for n in count(1))
    for url, suffix in suffixes(load_config(None, urls).urls).items():
        variable = next(variables) if redact(url) != url else ""
        try:
            for name, settings in discover(url, TIMEOUT_S).items():
                parts += _describe(name + suffix, settings, variable)
        except Unreadable as error:
            raise UnusableInput(str(error)) from None
    click.echo("\n".join(parts), nl=False)


def _describe(name: str, settings: SourceSettings, variable: str) -> Iterator[str]:
    with closing(sources.open_source(settings, TIMEOUT_S)) as source:
        reading = source.read(time.time())
    url = redact(settings.url, mask=f"${{{variable}}}")
    table = toml_table(f"sources.{toml_key(name)}", changed_settings(settings) | {"url": url})
    if url != settings.url:
        table += f"# Set {variable} to the password, spelled as it was in the URL.\n"
        click.echo(f"headway: set {variable}; the password is not written out", err=True)
    yield table + "".join(f"# {printable(note)}\n" for note in reading.notes)
    for queue in reading.queues:
        pending = say_count(queue.pending) if not queue.held else "some"
        header = toml_key(f"{name}/{queue.name}")
        yield f"[queues.{header}]  # {pending} pending\n{_LIMITS}"
