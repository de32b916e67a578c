"""What stands before every route: who may ask, the browser's policy, and what a fault logs."""

import hmac
import logging
import re
import traceback
from collections.abc import Collection, Mapping

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from neurotab.base.errors import is_fault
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

        has_started = False

        async def send_with_policy(message: Message) -> None:
            nonlocal has_started
            if message["type"] == "http.response.start":
                has_started = True
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        refusal = self._refusal(scope)
        try:
            await (refusal.response() if refusal else self._app)(scope, receive, send_with_policy)
        except BaseException as error:
            if not is_fault(error):
                raise
            # An error's message may quote a cell, so it is left out.
            frames = "".join(traceback.format_tb(error.__traceback__))
            _log.error("A request failed with %s:\n%s", type(error).__name__, frames)
            if not has_started:  # The app sends its own 500, but not after a panic.
                failure = Refusal(500, "The service failed. See its log.")
                await failure.response()(scope, receive, send_with_policy)
        return None

    def _refusal(self, scope: Scope) -> Refusal | None:
        headers = dict(scope["headers"])
        if self._is_foreign(scope["method"], headers):
            return Refusal(403, "Another site's page cannot use the service.", "header", "origin")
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
        return None

    def _is_foreign(self, method: str, headers: Mapping[bytes, bytes]) -> bool:
        """Whether a browser sent the request for a page that is not the service's own."""
        site = headers.get(b"sec-fetch-site")
        if (origin := headers.get(b"origin")) is None:
            return method == "POST" and site == b"cross-site"
        own = [headers.get(b"host", b"")]
        if self._token is not None:
            # A reverse proxy may have rewritten the host. A page can set neither of these.
            if site == b"same-origin":
                return False
            own += headers.get(b"x-forwarded-host", b"").split(b",")
        named = origin.partition(b"://")[2].lower()
        return not named or named not in (host.strip().lower() for host in own)
