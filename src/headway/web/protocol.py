"""uvicorn's HTTP, with a limit on all that is not a request's body. It has none of its own."""

import msgspec
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from headway.web.replies import Error

MAX_HEAD = 64 * 1024
"""For the request line with the headers, and again for the framing of chunks with the trailers."""
LINGER_S = 2.0

_BODY = msgspec.json.encode(Error(f"the URL and headers are over the limit of {MAX_HEAD:,} bytes"))
_TOO_LARGE = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-type: application/json\r\n"
    b"connection: close\r\ncontent-length: %d\r\n\r\n%s" % (len(_BODY), _BODY)
)


class LimitedProtocol(HttpToolsProtocol):
    _overhead = 0
    """The bytes of the present head, or of the framing of the present body."""

    def data_received(self, data: bytes) -> None:
        start = 0
        while start < len(data) and self._overhead < MAX_HEAD and not self.transport.is_closing():
            # In pieces, as the parser would take in a whole read before it could be stopped.
            piece = data[start : start + min(max(MAX_HEAD - self._overhead, 1024), MAX_HEAD // 4)]
            start += len(piece)
            self._overhead += len(piece)
            super().data_received(piece)
            if self._overhead >= MAX_HEAD:
                self._refuse()

    def on_headers_complete(self) -> None:
        self._overhead = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        # Twice, so that a long body in short chunks pays for their framing.
        self._overhead = max(0, self._overhead - 2 * len(body))
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._overhead = 0
        super().on_message_complete()

    def _refuse(self) -> None:
        is_answering = self.cycle is not None and not self.cycle.response_complete
        if not (is_answering and self.cycle.response_started):
            self.transport.write(_TOO_LARGE)
        if is_answering:
            self.transport.close()
        else:
            # A client that is cut off while it sends never reads the answer. The rest is dropped.
            self.loop.call_later(LINGER_S, self.transport.close)
