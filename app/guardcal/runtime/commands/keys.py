"""Issuing and revoking API keys, and signing in with one."""

from contextlib import suppress

from guardcal.domain.access import Caller, Grant
from guardcal.domain.errors import (
    ConflictError,
    ForbiddenError,
    UnauthenticatedError,
    UnavailableError,
)
from guardcal.runtime import clock
from guardcal.runtime.service import Service
from guardcal.workflows.keys import IssuedKey, Retry, create_key, revoke_key


def issue(service: Service, grant: Grant, caller: Caller, idempotency_key: str | None) -> IssuedKey:
    if not service.keyring:
        # It would protect nothing now, and would start to work when keys are turned on.
        raise ConflictError("Keys are off. Restart the service with GUARDCAL_ADMIN_KEY set.")
    retry = Retry(idempotency_key, service.keyring.seed) if idempotency_key else None
    return create_key(service.database, grant, caller, clock.now(), retry)


def revoke(service: Service, key_id: int, caller: Caller) -> None:
    """This process refuses the key at once, and the others when they next poll."""
    revoke_key(service.database, key_id, caller, clock.now())
    if service.keyring:
        with suppress(UnavailableError):  # The key is revoked all the same.
            service.keyring.refresh()


def sign_in(service: Service, secret: str) -> str:
    """A session's token, for a key that may read the pages."""
    if not (keyring := service.keyring):
        raise ConflictError("Keys are off, so there is nothing to sign in to.")
    if keyring.caller(secret) is None:
        with suppress(UnavailableError):  # Another replica may have issued it a moment ago.
            keyring.refresh()
    caller, token = keyring.caller(secret), keyring.open_session(secret)
    if caller is None or token is None:
        raise UnauthenticatedError("That is not a key of this service, or it has been revoked.")
    if not caller.has("read"):
        raise ForbiddenError(f"The key {caller.name} can only post scores. Use one that may read.")
    return token
