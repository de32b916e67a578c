"""What stands before every route: who may ask, the browser's policy, and what a fault logs."""

import hmac
import logging
import re
import traceback
from collections.abc import Collection

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from neurotab.serve.messages import Refusal

_LOOPBACK_HOST = re.compile(rb"(?:localhost|127(?:\.\d{1,3}){3}|\[::1\])(?::\d+)?", re.IGNORECASE)
_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    b"img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]
_log = logging.getLogger("uvicorn.error")


class Guard:
    """ASGI middleware. With a token, only `public` paths are open; without, only to loopback."""

    def __init__(self, app: ASGIApp, *, token: str | None, public: Collection[str]) -> None:
        self._app, self._public = app, frozenset(public)
        self._token = None if token is None else token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        refusal = self._refusal(scope)
        try:
            await (refusal.response() if refusal else self._app)(scope, receive, send_with_policy)
        except Exception as error:
            # The app has sent its 500. An error's message may quote a cell, so it is left out.
            frames = "".join(traceback.format_tb(error.__traceback__))
            _log.error("A request failed with %s:\n%s", type(error).__name__, frames)
        return None

    def _refusal(self, scope: Scope) -> Refusal | None:
        headers = dict(scope["headers"])
        if self._token is not None:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            is_valid = hmac.compare_digest(given, self._token) and scheme.lower() == b"bearer"
            if is_valid or scope["path"] in self._public:
                return None
            message = "Send the service's token, in the header `Authorization: Bearer TOKEN`."
            return Refusal(401, message, "header", "authorization")
        # A web page can point its own name at 127.0.0.1 (DNS rebinding), but not hide that name.
        if not _LOOPBACK_HOST.fullmatch(headers.get(b"host", b"")):
            message = "Without a token, the service answers only to localhost and 127.0.0.1."
            return Refusal(403, message, "header", "host")
        if scope["method"] == "POST" and headers.get(b"sec-fetch-site") == b"cross-site":
            return Refusal(403, "Another site's page cannot use the service.", "header", "origin")
        return None
