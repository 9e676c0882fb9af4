"""Reading GUARDCAL_DATABASE_URL, in libpq's forms as well as SQLAlchemy's."""

import re
from urllib.parse import unquote

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict

from guardcal.domain.errors import InvalidInputError

MALFORMED = "GUARDCAL_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE."

_AT_SIGN_IN_PASSWORD = re.compile(r"[^:]*://[^:/]*:[^@]*@.*@", re.DOTALL)
_POSTGRES = re.compile(
    r"postgres(?:ql)?(?:\+\w+)?://(?P<user>[^:/]*(?::[^@]*)?@)?(?P<hosts>[^/?]*)(?P<rest>.*)",
    re.DOTALL,
)


def parse(text: str) -> sa.URL:
    """With its driver chosen. Several hosts, or a socket's folder, end up in the query."""
    if _AT_SIGN_IN_PASSWORD.match(text):
        # The rest of the password would be taken for the host, and printed as one.
        raise InvalidInputError("GUARDCAL_DATABASE_URL: write an @ in the password as %40.")
    try:
        if parts := _POSTGRES.fullmatch(text):
            return _postgres(parts["user"] or "", parts["hosts"], parts["rest"])
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, psycopg.ProgrammingError, ValueError):
        raise InvalidInputError(MALFORMED) from None
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise InvalidInputError(MALFORMED)
    return url.set(drivername="sqlite")


def printable(url: sa.URL) -> str:
    """Where the database is, without its password or options."""
    where = {name: url.query[name] for name in ("host", "port") if name in url.query}
    short = url.set(drivername=url.get_backend_name(), query=where)
    return unquote(short.render_as_string(hide_password=True))


def _postgres(user: str, hosts: str, rest: str) -> sa.URL:
    # SQLAlchemy knows one plain host before the path. libpq reads the other forms.
    listed = conninfo_to_dict(f"postgresql://{hosts}") if "," in hosts or "%" in hosts else {}
    url = sa.make_url(f"postgresql+psycopg://{user}{'' if listed else hosts}{rest}")
    query: dict[str, str | tuple[str, ...]] = {
        name: str(value) for name, value in listed.items()
    } | dict(url.query)
    names, port = query.get("host", ""), query.get("port")
    count = names.count(",") + 1 if isinstance(names, str) else len(names)
    if isinstance(port, str) and "," not in port:
        query["port"] = ",".join([port] * count)
    if not re.fullmatch(r"[0-9,]*", str(listed.get("port", ""))):
        raise ValueError  # A password, perhaps, with no @ after it.
    if count > 1:
        # libpq would settle for the first host that answers, though it be a standby.
        query.setdefault("target_session_attrs", "read-write")
    return url.set(query=query)
