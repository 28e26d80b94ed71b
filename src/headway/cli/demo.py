"""headway demo"""

import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import click

from headway.cli.options import duration, listen_address
from headway.cli.serve import exit_on_signals, settings_in_force
from headway.config.server import ServerSettings
from headway.demo.past import remember_past
from headway.demo.shop import Shop, shop_config
from headway.demo.story import Story
from headway.monitor.service import Service
from headway.web.app import address_of, bind, create_app
from headway.web.server import HttpServer


@click.command("demo")
@listen_address
@click.option(
    "--exit-after",
    "seconds",
    type=duration,
    help="Stop after this time, such as 60s, and print a summary.",
)
def command(listen: str | None, seconds: float | None) -> None:
    """Watch a small shop with real workers break in one way after another."""
    exit_on_signals()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="headway-demo-")))
        settings = ServerSettings(store=f"sqlite:///{folder / 'headway.db'}", poll=0.5)
        settings = settings_in_force(settings, listen)
        listener = stack.enter_context(bind(settings))
        url = address_of(listener)
        shop = stack.enter_context(Shop(folder, url, settings.token))
        service = Service(shop_config(folder, settings))
        remember_past(service.store, service.config, time.time())
        stack.enter_context(service)
        server = HttpServer(create_app(service))
        serving = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        serving.start()
        story = Story(lambda: service.status(time.time()), click.echo, seconds)
        click.echo(f"The dashboard is at {url}/  (Ctrl-C ends the demo)")
        click.echo("The tasks begin with three made-up hours of history. The rest is live.")
        try:
            story.play(shop)
        finally:
            click.echo("\n".join(["", "What Headway said:", *story.summary()]))
            server.stop()
            serving.join()
