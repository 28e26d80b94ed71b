"""The running service and its routes, which a new config replaces without closing the port."""

import logging
import threading
from collections.abc import Callable
from typing import Self

from starlette.types import Receive, Scope, Send

from headway.config.load import Config
from headway.model.settings import UnusableInput
from headway.monitor.service import Service
from headway.web.app import check_tokens, create_app

log = logging.getLogger("headway")


class Reloading:
    def __init__(self, config: Config, load: Callable[[], Config]) -> None:
        self._load = load
        self._service = Service(config)
        self._app = create_app(self._service)
        self._lock, self._is_running = threading.Lock(), False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)

    def __enter__(self) -> Self:
        with self._lock:
            self._service.__enter__()
            self._is_running = True
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._is_running = False
            self._service.__exit__()

    def reload_soon(self) -> None:
        threading.Thread(target=self._reload, name="reload", daemon=True).start()

    def _reload(self) -> None:
        with self._lock:
            if not self._is_running:
                return
            try:
                service = Service(self._checked(self._load()))
            except UnusableInput as error:
                for message in error.args:
                    log.error("the old config stays in force: %s", message)
                return
            old, self._service, self._app = self._service, service, create_app(service)
            old.__exit__()
            service.__enter__()
            log.info("the config is reloaded")

    def _checked(self, config: Config) -> Config:
        for key in ("listen", "store"):
            if getattr(config.server, key) != getattr(self._service.config.server, key):
                raise UnusableInput(f"server.{key} can be changed only by a restart")
        check_tokens(config.server)
        return config
