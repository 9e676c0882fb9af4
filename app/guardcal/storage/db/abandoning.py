"""Stopping a read at its next statement, once nobody is waiting for it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import sqlalchemy as sa

from guardcal.domain.errors import AbandonedError

_gone = ContextVar[Callable[[], bool]]("gone", default=lambda: False)


@contextmanager
def abandoned_when(gone: Callable[[], bool]) -> Iterator[None]:
    """Once `gone()`, statements raise AbandonedError, also on threads that inherit the context."""
    token = _gone.set(gone)
    try:
        yield
    finally:
        _gone.reset(token)


@sa.event.listens_for(sa.Engine, "do_execute")
def _stop_if_abandoned(*_: object) -> None:
    if _gone.get()():
        raise AbandonedError
