"""Listing API keys."""

from guardcal.domain.access import Key
from guardcal.runtime.service import Service
from guardcal.storage import keys


def keys_after(service: Service, key_id: int) -> list[Key]:
    """The keys issued after this one, oldest first."""
    with service.database.read() as connection:
        return [key for key in keys.by_digest(connection).values() if key.id > key_id]
