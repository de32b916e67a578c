"""A database's URL, checked before any driver sees it, since they repeat a malformed one."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from neurotab.base.errors import OptionError, require_extra
from neurotab.base.files import at_home

_PLAIN = r"(?:[^\s\0%@{}]|%(?!00)[0-9A-Fa-f]{{2}})*"
_HOST = rf"(?:\[[\w:.%]+\]|{_PLAIN.format(r':/?,=#')})(?::\d*)?"
_SETTING = rf"\w+={_PLAIN.format('&=')}"
# What libpq takes, less all that it would divide elsewhere than the writer meant.
_POSTGRES = re.compile(
    rf"(?:(?P<user>{_PLAIN.format(':/?')})(?::(?!.*password=.*@){_PLAIN.format('/')})?@)?"
    rf"(?P<hosts>{_HOST}(?:,{_HOST})*)(?:/(?P<database>{_PLAIN.format('?=')}))?"
    rf"(?:\?(?P<settings>{_SETTING}(?:&{_SETTING})*))?"
)
# Otherwise a host that does not answer holds a run for minutes, or for hours once it has begun.
_PATIENCE = "keepalives_idle=30&keepalives_interval=10&keepalives_count=6"
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Address:
    """Where a database is. Only `uri` holds the password."""

    shown: str
    database: str
    uri: str = field(repr=False)  # for the driver
    path: Path | None = None  # of an SQLite file

    def __str__(self) -> str:
        return self.shown

    @classmethod
    def of(cls, url: object) -> "Address":
        """Read a URL as SQLAlchemy writes it, in which `+driver` may follow the scheme."""
        scheme, _, rest = str(url).strip().partition("://")
        system = scheme.lower().partition("+")[0]
        if system in ("postgresql", "postgres") and scheme != str(url).strip():
            address = _postgres(rest)
        elif system == "sqlite" and re.fullmatch(r"/[^\0]+", rest) and rest != "/:memory:":
            path = at_home(rest[1:]).absolute()
            address = cls(f"sqlite://{rest}", path.name, path.as_uri(), path)
        else:
            raise OptionError(
                "neurotab cannot open that URL. Give a file, postgresql://user@host:port/database, "
                "or sqlite:/// followed by the path of a database."
            )
        require_extra("sql", "A database")
        return address


def _postgres(rest: str) -> Address:
    found = _POSTGRES.fullmatch(rest)
    if not found or not rest.isprintable():
        raise OptionError(
            "That URL is not like postgresql://user:password@host:port/database. In a name or a "
            "password, write @ as %40, / as %2F, % as %25 and a space as %20. Or leave the "
            "password out, and put it in PGPASSWORD or ~/.pgpass."
        )
    user, database, own = found["user"], found["database"], found["settings"]
    settings = ["fallback_application_name=neurotab", _PATIENCE]
    if "PGCONNECT_TIMEOUT" not in os.environ:
        settings.append(f"connect_timeout={_CONNECT_SECONDS}")
    start = rest.removesuffix(f"?{own}") if own else rest
    settings += [own] if own else []  # Of two with one name, the last counts.
    name = unquote(database or "") or os.environ.get("PGDATABASE", "PostgreSQL")
    shown = f"postgresql://{f'{user}@' if user else ''}{found['hosts']}/{database or ''}"
    return Address(shown, name, f"postgresql://{start}?{'&'.join(settings)}")
