"""Issuing, listing and revoking API keys."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Path
from pydantic import BaseModel, Field

from guardcal.domain.access import EVERY_SOURCE, Key, Scope
from guardcal.domain.errors import ConflictError
from guardcal.domain.names import PrintableName, SourceGlob
from guardcal.runtime import clock
from guardcal.storage import keys
from guardcal.web import paging
from guardcal.web.dependencies import Operator, TheService
from guardcal.web.fields import MAX_ID, STRICT_KEYS
from guardcal.workflows.keys import create_key, revoke_key

router = APIRouter(tags=["Keys"])


class KeyBody(BaseModel):
    model_config = STRICT_KEYS | {
        "json_schema_extra": {
            "examples": [{"name": "acme", "scopes": ["read", "write"], "sources": ["acme:*"]}]
        }
    }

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
def issue_key(body: KeyBody, caller: Operator, service: TheService) -> NewKey:
    if not service.keyring:
        # It would protect nothing now, and would start to work when keys are turned on.
        raise ConflictError("Keys are off. Restart the service with GUARDCAL_ADMIN_KEY set.")
    key, secret = create_key(
        service.database, body.name, body.scopes, body.sources, caller, clock.now()
    )
    return NewKey(**vars(key), key=secret)


@router.get("/v1/keys")
def list_keys(
    _: Operator,
    service: TheService,
    limit: paging.Limit = paging.DEFAULT_LIMIT,
    cursor: paging.Cursor = None,
) -> KeyPage:
    after = paging.position(cursor) or 0
    with service.database.read() as connection:
        found = [key for key in keys.by_digest(connection).values() if key.id > after]
    return KeyPage(*paging.page(found, limit, lambda key: key.id))


@router.delete("/v1/keys/{id}", status_code=204)
def revoke(
    id: Annotated[int, Path(ge=1, le=MAX_ID)], caller: Operator, service: TheService
) -> None:
    """It stops working on every replica within about a second."""
    revoke_key(service.database, id, caller, clock.now())
    if service.keyring:
        service.keyring.refresh()
