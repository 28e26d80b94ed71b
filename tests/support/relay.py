"""A way to a server's port that counts the bytes which pass, and can delay the server's."""

import select
import socket
import threading
import time
from contextlib import suppress


class Relay:
    def __init__(self, port, delay=0.0):
        self._target, self._delay = port, delay
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.passed = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def url(self, direct):
        return direct.replace(f":{self._target}", f":{self.port}")

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=[client], daemon=True).start()

    def _relay(self, client):
        with (
            suppress(OSError),
            client,
            socket.create_connection(("127.0.0.1", self._target)) as far,
        ):
            other, last = {client: far, far: client}, None
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (end := select.select(list(other), [], [])[0][0]).recv(1 << 20):
                if end is far and last is client:  # Once for each round trip.
                    time.sleep(self._delay)
                self.passed, last = self.passed + len(data), end
                other[end].sendall(data)
