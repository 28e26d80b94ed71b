"""Real local servers for alerts to arrive at."""

import json
import threading
import time
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.support.processes import free_port


class Taken(NamedTuple):
    path: str
    headers: object
    body: bytes
    at: float

    @property
    def json(self):
        return json.loads(self.body)


class Receiver:
    """Answers with `replies` in turn, and then with 200.

    A reply is (status, headers, body), "hang" or "trickle". `taken` has what got a 200.
    """

    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.replies, self.tried, self.taken = [], [], []
        self._server = None
        self._stopping = threading.Event()

    def start(self):
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                answer(self)

            do_GET = do_CONNECT = do_POST

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def stop(self):
        self._stopping.set()
        if self._server:
            self._server.shutdown()
            self._server.server_close()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()

    def bodies(self):
        return [taken.json for taken in self.taken]

    def events(self):
        return [(taken.json["event"], taken.json["target"]) for taken in self.taken]

    def _answer(self, request):
        body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        taken = Taken(request.path, request.headers, body, time.time())
        self.tried.append(taken)
        reply = self.replies.pop(0) if self.replies else (200, {}, "ok")
        if reply == "hang":
            self._stopping.wait()
        elif reply == "trickle":
            request.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while not self._stopping.wait(0.02):
                request.wfile.write(b"x")
        else:
            status, headers, words = reply
            if status == 200:
                self.taken.append(taken)
            request.send_response(status)
            for name, value in {"Content-Length": len(words), **headers}.items():
                request.send_header(name, str(value))
            request.end_headers()
            request.wfile.write(words.encode())


class Mailbox:
    """An SMTP server's handler. `refusals` has the answers to recipients, by local part."""

    def __init__(self):
        self.taken = []
        self.refusals = {"nobody": "550 no such user", "full": "452 later"}

    def subjects(self, who):
        """Up to the first full stop."""
        mails = (each for each in self.taken if f"{who}@example.com" in each.rcpt_tos)
        return [message_from_bytes(mail.content)["Subject"].partition(".")[0] for mail in mails]

    async def handle_RCPT(self, server, session, envelope, address, options):
        if refusal := self.refusals.get(address.split("@")[0]):
            return refusal
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.taken.append(envelope)
        return "250 OK"
