"""A model as a web service, with a what-if page. See `docs/serving.md` and `docs/page.md`."""

import gc
import ipaddress
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from neurotab.base.errors import OptionError, require_extra
from neurotab.model.trained import TrainedModel

TOKEN_VARIABLE = "NEUROTAB_TOKEN"
# Each time that a small request lets go of the GIL, it waits this long behind a large one.
_SWITCH_SECONDS = 0.0002
# The command line collects garbage rarely, to start sooner. Errors' tracebacks would pile up here.
_OBJECTS_BETWEEN_COLLECTIONS = 5_000


def serve(trained: TrainedModel, *, host: str = "127.0.0.1", port: int = 8000) -> None:
    """Answer requests until interrupted. Port 0 takes any free port."""
    require_extra("serve", "Serving a model")
    import uvicorn

    from neurotab.serve.connections import Connection
    from neurotab.serve.routes import create_app

    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    if token and not (token.isascii() and token.isprintable()):
        raise OptionError(f"{TOKEN_VARIABLE} travels in a header, so it must be plain ASCII text.")
    with _listen(host, port, has_token=token is not None) as listener:
        # An access log would hold query strings, which can hold a file's name or a value.
        config = uvicorn.Config(
            create_app(trained, token=token),
            access_log=False,
            log_level="warning",
            server_header=False,
            proxy_headers=False,
            http=Connection,
            ws="none",
            timeout_graceful_shutdown=60,
        )
        address, port = listener.getsockname()[:2]
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        print(f"Serving at {url} (Ctrl+C stops it)", file=sys.stderr, flush=True)
        # Uvicorn raises the interrupt again after a clean stop, and it is how a server ends.
        with _tuned_interpreter(), suppress(KeyboardInterrupt):
            uvicorn.Server(config).run(sockets=[listener])


@contextmanager
def _tuned_interpreter() -> Iterator[None]:
    interval, thresholds = sys.getswitchinterval(), gc.get_threshold()
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        gc.set_threshold(*thresholds)


def _listen(host: str, port: int, *, has_token: bool) -> socket.socket:
    if not 0 <= port < 2**16:
        raise OptionError(f"--port cannot be {port}. Give a number from 0 to 65535.")
    try:
        found = socket.getaddrinfo(host or None, port, 0, socket.SOCK_STREAM, 0, socket.AI_PASSIVE)
    except (OSError, UnicodeError):
        raise OptionError(f"--host {host!r} is not an address, such as 127.0.0.1.") from None
    family, *_, address = min(found, key=lambda choice: choice[0] != socket.AF_INET)
    if not (has_token or ipaddress.ip_address(address[0]).is_loopback):
        raise OptionError(
            f"--host {host} would let other machines use the model, which needs a token. Put a "
            f"long random one in the environment variable {TOKEN_VARIABLE}, or leave --host out."
        )
    try:
        return socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise OptionError(
            f"Cannot listen on {host}, port {port}: {os.strerror(error.errno or 0)}. "
            "Choose another --port or --host."
        ) from error
