"""Issuing, listing and revoking API keys."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Path, Response
from pydantic import BaseModel, Field

from guardcal.domain.access import EVERY_SOURCE, Grant, Key, Scope
from guardcal.domain.names import PrintableName, SourceGlob
from guardcal.runtime.commands import keys
from guardcal.runtime.queries.keys import keys_after
from guardcal.web import paging
from guardcal.web.api.common.idempotency import REPLAYED, IdempotencyKey, unquoted
from guardcal.web.dependencies import Operator, TheService
from guardcal.web.fields import MAX_ID, STRICT_KEYS

router = APIRouter(tags=["Keys"])


class KeyBody(BaseModel):
    model_config = STRICT_KEYS

    name: PrintableName
    scopes: list[Scope] = Field(default=["read", "write"], min_length=1, max_length=3)
    sources: list[SourceGlob] = Field(default=[EVERY_SOURCE], min_length=1, max_length=100)


@dataclass(frozen=True)
class NewKey(Key):
    """`key` is shown this once."""

    key: str


@dataclass(frozen=True)
class KeyPage:
    keys: list[Key]
    next_cursor: str | None


@router.post("/v1/keys", status_code=201)
def issue_key(
    body: KeyBody,
    caller: Operator,
    service: TheService,
    response: Response,
    idempotency_key: IdempotencyKey = None,
) -> NewKey:
    """Issue an API key. Keep its secret, `key`: only a hash is stored.

    With no GUARDCAL_ADMIN_KEY, keys are off and this is refused.
    """
    grant = Grant(body.name, tuple(body.scopes), tuple(body.sources))
    issued = keys.issue(service, grant, caller, unquoted(idempotency_key))
    if issued.replayed:
        response.headers.update(REPLAYED)
    return NewKey(**vars(issued.key), key=issued.secret)


@router.get("/v1/keys")
def list_keys(
    _: Operator,
    service: TheService,
    limit: paging.Limit = paging.DEFAULT_LIMIT,
    cursor: paging.Cursor = None,
) -> KeyPage:
    """The issued keys, without their secrets."""
    found = keys_after(service, paging.position(cursor) or 0)
    return KeyPage(*paging.page(found, limit, lambda key: key.id))


@router.delete("/v1/keys/{id}", status_code=204)
def revoke(
    id: Annotated[int, Path(ge=1, le=MAX_ID)], caller: Operator, service: TheService
) -> None:
    """It stops working on every replica within about a second."""
    keys.revoke(service, id, caller)
