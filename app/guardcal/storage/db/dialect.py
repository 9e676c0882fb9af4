"""The few conditions that Postgres and SQLite spell differently."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

import msgspec
import sqlalchemy as sa
from pydantic_core import to_json
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.dialects.postgresql import ARRAY

from guardcal.domain.access import EVERY_SOURCE, Selection
from guardcal.domain.names import WILDCARD, as_glob
from guardcal.storage.db.database import Connection

Condition = sa.ColumnElement[bool]


def is_sqlite(connection: Connection) -> bool:
    return connection.dialect.name == "sqlite"


def upsert(connection: Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that can take ON CONFLICT."""
    return sqlite.insert(table) if is_sqlite(connection) else postgresql.insert(table)


def each_of(connection: Connection, values: Sequence[int] | Sequence[str]) -> sa.ColumnElement[Any]:
    """A column of these values, from one parameter. Postgres gives them as text."""
    text = sa.literal(to_json(values).decode())
    if is_sqlite(connection):
        return sa.func.json_each(text).table_valued("value").c.value
    return sa.func.json_array_elements_text(sa.cast(text, sa.JSON)).table_valued("value").c.value


class _WrittenArray(sa.TypeDecorator[Any]):
    """An array that is sent as its literal. The driver would take ten times as long over a list."""

    impl = ARRAY
    cache_ok = True

    def __init__(self, kind: sa.types.TypeEngine[Any]) -> None:
        super().__init__(kind)
        self.kind = kind

    def bind_processor(self, dialect: sa.Dialect) -> Callable[[Any], str]:
        return _text_literal if isinstance(self.kind, sa.String) else _plain_literal


def _text_literal(values: Sequence[str]) -> str:
    # No text can hold a NUL, so it can stand between them while they are escaped.
    escaped = "\0".join(values).replace("\\", "\\\\").replace('"', '\\"')
    return '{"' + escaped.replace("\0", '","') + '"}' if values else "{}"


def _plain_literal(values: Sequence[int | datetime | None]) -> str:
    return "{" + msgspec.json.encode(values)[1:-1].decode() + "}"


def unnested(**columns: sa.types.TypeEngine[Any]) -> sa.TableValuedAlias:
    """For Postgres: a table whose every column is given as a list, in a parameter of its name."""
    arrays = [sa.bindparam(name, type_=_WrittenArray(kind)) for name, kind in columns.items()]
    return sa.func.unnest(*arrays).table_valued(*columns).render_derived()


def among(
    connection: Connection, column: sa.ColumnElement[Any], values: Sequence[int] | Sequence[str]
) -> Condition:
    """`IN` with one parameter, since both databases limit how many a statement may have."""
    if is_sqlite(connection):
        return column.in_(sa.select(each_of(connection, values)))
    kind = sa.BigInteger if isinstance(column.type, sa.Integer) else sa.Text
    return column == sa.any_(sa.literal(list(values), ARRAY(kind)))


def matching(connection: Connection, column: sa.Column[Any], pattern: str) -> Condition:
    """Whether the column matches a pattern, in which only `*` is special."""
    if WILDCARD not in pattern:
        return column == pattern
    if is_sqlite(connection):
        # Its LIKE ignores case, and names do not.
        return column.bool_op("GLOB")(as_glob(pattern))
    literal = pattern.replace("/", "//").replace("_", "/_").replace("%", "/%")
    return column.like(literal.replace(WILDCARD, "%"), escape="/")


def visible(connection: Connection, source: sa.Column[Any], patterns: Sequence[str]) -> Condition:
    """Whether the source matches one of a key's patterns."""
    if EVERY_SOURCE in patterns:
        return sa.true()
    return sa.or_(*(matching(connection, source, pattern) for pattern in patterns))


def selected(connection: Connection, table: sa.Table, selection: Selection) -> Condition:
    """The rows of a table with `source` and `detector` columns that a listing asks for."""
    conditions = [visible(connection, table.c.source, selection.patterns)]
    if selection.source is not None:
        conditions.append(matching(connection, table.c.source, selection.source))
    if selection.detector is not None:
        conditions.append(table.c.detector == selection.detector)
    if selection.panels is not None:
        members = table.c.members
        conditions.append(members.is_not(None) if selection.panels else members.is_(None))
    return sa.and_(*conditions)
