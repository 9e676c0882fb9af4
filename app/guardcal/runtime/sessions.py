"""Session tokens for browsers. They are signed, not stored, so any replica can check one.

A token holds a key's id and a time. Its signature also covers the key's hash, so it ends with
that key, and fits no other key that a restored database gives the same id.
"""

import hashlib
from datetime import timedelta
from functools import cache

from itsdangerous import TimestampSigner

LIFETIME = timedelta(hours=12)
"""How long a session lasts: about one shift on call."""


def new_token(admin_key: str, key_id: int, digest: bytes) -> str:
    return _signer(admin_key, digest).sign(str(key_id)).decode()


def claimed_key(token: str) -> str:
    """The id that the token names, which proves nothing until `is_valid` agrees."""
    return token.partition(".")[0]


def is_valid(token: str, admin_key: str, digest: bytes) -> bool:
    return _signer(admin_key, digest).validate(token, int(LIFETIME.total_seconds()))


def _signer(admin_key: str, digest: bytes) -> TimestampSigner:
    secret = stretched(admin_key, b"guardcal sessions")
    return TimestampSigner(secret, digest, key_derivation="hmac", digest_method=hashlib.sha256)


@cache
def stretched(admin_key: str, purpose: bytes) -> bytes:
    """Whoever holds what is made from the admin key can try guesses on it, so each is slow."""
    return hashlib.scrypt(admin_key.encode(), salt=purpose, n=2**14, r=8, p=1)
