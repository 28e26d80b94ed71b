"""The shop's mail provider: a local HTTP server that can be made to refuse or to hang."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class MailApi:
    def __init__(self, port: int = 0) -> None:
        self.port = port
        self._answering = threading.Event()
        self._server: ThreadingHTTPServer | None = None
        self.work()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/send"

    def work(self) -> None:
        self._answering.set()
        if self._server is None:
            self._server = _Server(self.port, self._answering)
            self.port = self._server.server_port
            threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def hang(self) -> None:
        self._answering.clear()

    def refuse(self) -> None:
        self._answering.set()
        if self._server is not None:
            self._server.shutdown()
            self._server.server_close()
            self._server = None


class _Server(ThreadingHTTPServer):
    block_on_close = False
    request_queue_size = 128

    def __init__(self, port: int, answering: threading.Event) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.answering = answering


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_POST(self) -> None:
        self.server.answering.wait()
        with suppress(ConnectionError):
            self.send_response(204)
            self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        """The demo's terminal is for the story."""
