"""Closing the connections of clients that have stalled, which Uvicorn would keep for ever."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from neurotab.base.limits import MAX_HEAD_BYTES, MAX_HEAD_SECONDS, MAX_STALL_SECONDS

_SECONDS_BETWEEN_LOOKS = 1.0
_SECONDS_TO_FINISH = 10.0


class Connection(HttpToolsProtocol):
    """Limits the wait for a request's head, and for a client to take its answer.

    It looks once a second, so that a request costs no timer. `read_body` watches the body.
    """

    _head_bytes = 0  # received since the last whole head, outside any body
    _in_body = False
    _resumed = 0  # how often the client has caught up with an answer

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._look(None, 0.0)

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_look.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        while data and not self.transport.is_closing():
            # One read may hold all of a head that is too long, so the parser gets only what fits.
            size = len(data) if self._in_body else min(len(data), MAX_HEAD_BYTES - self._head_bytes)
            if not size:
                problem = f"The headers are over the limit of {MAX_HEAD_BYTES:,} bytes."
                self.send_400_response(problem)
                return
            self._head_bytes += 0 if self._in_body else size
            super().data_received(bytes(data[:size]))
            data = data[size:]

    def on_headers_complete(self) -> None:
        self._head_bytes, self._in_body = 0, True
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._in_body = False
        super().on_message_complete()

    def resume_writing(self) -> None:
        self._resumed += 1
        super().resume_writing()

    def shutdown(self) -> None:
        """Let a request finish for a while. Then it ends, and tidies up, as if its client left."""
        super().shutdown()
        self.loop.call_later(_SECONDS_TO_FINISH, self.transport.abort)

    def _look(self, before: object, waited: float) -> None:
        unsent = self.transport.get_write_buffer_size()
        is_working = self.cycle is not None and not self.cycle.response_complete
        state = (self.cycle, is_working, unsent, self._resumed)
        waited = waited + _SECONDS_BETWEEN_LOOKS if state == before else 0.0
        if (unsent or not is_working) and waited >= (
            MAX_STALL_SECONDS if unsent else MAX_HEAD_SECONDS
        ):
            self.transport.abort()
        self._next_look = self.loop.call_later(_SECONDS_BETWEEN_LOOKS, self._look, state, waited)
