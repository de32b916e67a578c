"""Reading a request's options and body, and writing answers and refusals as JSON."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

from neurotab.base.errors import NeurotabError, suggest
from neurotab.base.limits import MAX_BYTES_IN_FLIGHT, MAX_STALL_SECONDS, MIN_BYTES_A_SECOND

Readers = dict[str, Callable[[str], Any]]  # for each option of a query string

SMALL_BYTES = 64_000
_REFUSAL_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    503: {"Retry-After": "5"},
}
NOTES_HEADER = "Neurotab-Notes"
_NOTES_BYTES = 3000  # proxies refuse headers of over 4 kB
_COMMAND_LINE_OPTION = re.compile(
    r"(?<!\S)--(bad-cells|out-of-range|encoding|sheet|explain|adverse-outcome|adverse|interval)\b"
)


class Refusal(Exception):
    """A request that gets an error, shaped like FastAPI's own."""

    def __init__(self, status: int, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.status, self.place = status, place

    @classmethod
    def of(cls, error: NeurotabError, *place: str | int) -> "Refusal":
        """Pass on a user's mistake, with options spelt as the query string has them."""
        message = _COMMAND_LINE_OPTION.sub(lambda found: found[1].replace("-", "_"), str(error))
        return cls(422, message, *place)

    def response(self) -> Response:
        """The answer to send."""
        problem = {"loc": self.place, "msg": str(self), "type": "value_error"}
        return json_response({"detail": [problem]}, self.status, _REFUSAL_HEADERS.get(self.status))


def json_response(
    content: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """An answer in strict JSON, which has no NaN."""
    return Response(to_json(content, inf_nan_mode="null"), status, headers, "application/json")


def notes_header(notes: Sequence[str]) -> dict[str, str]:
    """As many of the notes as fit in a header, as a JSON list in ASCII."""
    if not notes:
        return {}
    shown: list[str] = []
    for note in notes:
        if len(json.dumps([*shown, note])) > _NOTES_BYTES:
            shown.append(f"And {len(notes) - len(shown):,} more.")
            break
        shown.append(note)
    return {NOTES_HEADER: json.dumps(shown)}


def flag(text: str) -> bool:
    """Read `true` or `false`."""
    return bool(("false", "true", "0", "1").index(text.lower()) % 2)


_EXPECTED = {int: "a whole number", float: "a number", flag: "true or false"}


def read_options(request: Request, known: Readers) -> dict[str, Any]:
    """Read the query string. A misspelt option is refused, not ignored."""
    options: dict[str, Any] = {}
    if not request.scope["query_string"]:
        return options
    for name, text in request.query_params.items():
        if name not in known:
            message = f"There is no option {name!r}. {suggest(name, known)}"
            raise Refusal(422, message, "query", name)
        try:
            may_repeat = known[name] is list
            options[name] = request.query_params.getlist(name) if may_repeat else known[name](text)
        except ValueError:
            message = f"{name} cannot be {text!r}. Give {_EXPECTED[known[name]]}."
            raise Refusal(422, message, "query", name) from None
    return options


class Bodies:
    """Reads requests' bodies, and caps the memory that the large ones take together."""

    def __init__(self) -> None:
        self._held: dict[int, int] = {}  # bytes, by request

    async def read(self, request: Request, limit: int) -> bytes:
        """Read at most `limit` bytes, which count until `release`.

        A body that declares too many is refused unread.
        """
        self._hold(request, int(request.headers.get("content-length", 0)), limit)
        clock = asyncio.get_running_loop().time
        chunks, size, started = [], 0, clock()
        try:
            async with asyncio.timeout(MAX_STALL_SECONDS) as timeout:
                while (message := await request.receive())["type"] == "http.request":
                    chunks.append(message.get("body", b""))
                    self._hold(request, size := size + len(chunks[-1]), limit)
                    if not message.get("more_body"):
                        return b"".join(chunks)
                    # A trickle must not hold its place for ever either.
                    earned = min(clock(), started + size / MIN_BYTES_A_SECOND)
                    timeout.reschedule(earned + MAX_STALL_SECONDS)
        except TimeoutError:
            raise Refusal(
                408, "The body stopped, or came too slowly. Send it again.", "body"
            ) from None
        finally:
            chunks.clear()  # or a refusal's traceback would keep them until the next collection
        raise Refusal(400, "The body was cut short.", "body")

    @asynccontextmanager
    async def holding(self, request: Request, limit: int) -> AsyncIterator[bytes]:
        """`read`, and then `release`."""
        try:
            yield await self.read(request, limit)
        finally:
            self.release(request)

    def release(self, request: Request) -> None:
        """Give a request's room to the next."""
        self._held.pop(id(request), None)

    def _hold(self, request: Request, size: int, limit: int) -> None:
        if size > limit:
            raise _too_large(limit)
        if size > SMALL_BYTES and size > (held := self._held.get(id(request), 0)):
            if sum(self._held.values()) - held + size > MAX_BYTES_IN_FLIGHT:
                raise Refusal(
                    503,
                    f"The service holds at most {MAX_BYTES_IN_FLIGHT // 10**6} MB of requests at "
                    "once, and is full. Send this one again in a moment.",
                    "body",
                )
            self._held[id(request)] = size


def _too_large(limit: int) -> Refusal:
    fix = "Send fewer rows at a time, or score the file with `neurotab predict`."
    return Refusal(413, f"The body is over the limit of {limit // 10**6} MB. {fix}", "body")
