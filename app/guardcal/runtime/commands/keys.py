"""Issuing and revoking API keys."""

from collections.abc import Sequence
from contextlib import suppress

from guardcal.domain.access import Caller, Key, Scope
from guardcal.domain.errors import ConflictError, UnavailableError
from guardcal.runtime import clock
from guardcal.runtime.service import Service
from guardcal.workflows.keys import create_key, revoke_key


def issue(
    service: Service, name: str, scopes: Sequence[Scope], sources: Sequence[str], caller: Caller
) -> tuple[Key, str]:
    """The key and its secret."""
    if not service.keyring:
        # It would protect nothing now, and would start to work when keys are turned on.
        raise ConflictError("Keys are off. Restart the service with GUARDCAL_ADMIN_KEY set.")
    return create_key(service.database, name, scopes, sources, caller, clock.now())


def revoke(service: Service, key_id: int, caller: Caller) -> None:
    """This process refuses the key at once, and the others when they next poll."""
    revoke_key(service.database, key_id, caller, clock.now())
    if service.keyring:
        with suppress(UnavailableError):  # The key is revoked all the same.
            service.keyring.refresh()
