"""The shop: its workers, its traffic and its cron, and the config that watches them."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Self

from headway.config.load import Config
from headway.config.queues import LimitSettings, QueueSettings
from headway.config.server import ServerSettings
from headway.crons.settings import CronSettings
from headway.demo import digest
from headway.demo.mail_api import MailApi
from headway.demo.table import JobsTable
from headway.model.deploys import DeployMark
from headway.plumbing.remote import call
from headway.sources.sql.settings import SqlSettings

WORKERS = {"mail": 4, "sms": 1, "reports": 1}
RELEASE = "shop-41"
TRAFFIC = {"mail": 4.0, "sms": 1.5, "reports": 0.2, "billing": 6.0}
"""Jobs a second on an ordinary day."""
DIGEST_EVERY_S = 8.0


def shop_config(folder: Path, server: ServerSettings) -> Config:
    """Limits of seconds, so that a day's troubles fit in a minute. Exports keep the defaults."""

    def limits(wait: float, run: float) -> QueueSettings:
        return QueueSettings(
            wait=LimitSettings(warn=wait, critical=3 * wait),
            run=LimitSettings(warn=run, critical=3 * run),
        )

    return Config(
        server=server,
        sources={"shop": SqlSettings(kind="sql", url=f"sqlite:///{folder / 'shop.db'}")},
        queues={
            "shop/mail": limits(wait=3, run=5),
            "shop/sms": limits(wait=10, run=10),
            "shop/reports": limits(wait=60, run=60),
            "shop/billing": limits(wait=5, run=10),
            "shop/exports": QueueSettings(),
        },
        crons={digest.NAME: CronSettings(every=DIGEST_EVERY_S, grace=15, beat=1, dead_after=4)},
    )


class Shop:
    """Used by one thread, which calls `tick` several times a second."""

    def __init__(self, folder: Path, monitor_url: str, token: str | None) -> None:
        self._monitor_url, self._token = monitor_url, token
        self._billing_version = 7
        self._path = folder / "shop.db"
        self._environment = {
            **{key: value for key, value in os.environ.items() if not key.startswith("HEADWAY_")},
            "HEADWAY_URL": monitor_url,
            "HEADWAY_TOKEN": token or "",
            "HEADWAY_RELEASE": RELEASE,
            "HEADWAY_STATE_DIR": str(folder),
            "XDG_STATE_HOME": str(folder),
        }
        self._children: list[subprocess.Popen[bytes]] = []
        self._owed = dict.fromkeys(TRAFFIC, 1.0)
        self._ticked_at = self._digest_at = time.monotonic()
        self._digests = 0
        self.traffic = dict(TRAFFIC)
        self.table = JobsTable(self._path)
        self.table.create()
        self.mail_api = MailApi()

    def __enter__(self) -> Self:
        self.table.enqueue("reports", 3, delay=3600)
        for queue, count in WORKERS.items():
            for number in range(1, count + 1):
                arguments = str(self._path), queue, self.mail_api.url
                self._start("worker", *arguments, name=f"{queue}-{number}")
        self._start("billing", str(self._path))
        return self

    def __exit__(self, *_: object) -> None:
        for child in self._children:
            child.kill()
        for child in self._children:
            child.communicate()
        self.mail_api.refuse()
        self.table.close()

    def tick(self) -> None:
        now = time.monotonic()
        for queue, rate in self.traffic.items():
            jobs, self._owed[queue] = divmod(self._owed[queue] + rate * (now - self._ticked_at), 1)
            self.table.enqueue(queue, int(jobs))
        self._ticked_at = now
        if now >= self._digest_at:
            self._digest_at, self._digests = now + DIGEST_EVERY_S, self._digests + 1
            self._children = [child for child in self._children if child.poll() is None]
            self._start("digest", *["crash"] * (self._digests % 8 == 2))
            self.table.prune()

    def deploy_billing(self, *, is_bad: bool) -> None:
        """Its worker has no SDK, so the pipeline marks the deploy, as `headway deploy` does."""
        self._billing_version += 1
        mark = {"label": f"billing-{self._billing_version}", "queue": "shop/billing"}
        call(self._monitor_url, "POST", "deploys", DeployMark, mark, self._token)
        self.table.deploy(is_bad=is_bad)

    def _start(self, module: str, *arguments: str, name: str = "") -> None:
        self._children.append(
            subprocess.Popen(
                [sys.executable, "-m", f"headway.demo.{module}", *arguments],
                env={**self._environment, "HEADWAY_WORKER": name},
                stdin=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                # Ctrl-C is for the demo, which then ends its children in good order.
                start_new_session=True,
            )
        )
