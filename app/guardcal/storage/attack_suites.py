"""One attack suite for each detector, for those of its streams with no attacks of their own."""

import hashlib
import json
from dataclasses import dataclass
from weakref import WeakValueDictionary

import numpy as np
import sqlalchemy as sa

from guardcal.domain.policy import Flag, mirror
from guardcal.stats.arrays import Floats
from guardcal.storage.db.database import Connection
from guardcal.storage.db.tables import attack_suites

_c = attack_suites.c
# A suite is always read and replaced whole, so its scores are packed into one value.
_PACKED = "<f8"
# Keyed by content, so it stays true after a rollback, a restore or a failover.
_in_use = WeakValueDictionary[tuple[bytes, Flag], Floats]()


@dataclass(frozen=True)
class AttackSuite:
    """Scores on the detector's own scale, in the order sent. `ids` name the attacks."""

    scores: Floats
    ids: list[str] | None = None


def risks_of(connection: Connection, detector: str, flag: Flag) -> Floats:
    """Empty if there is no suite. All the streams in a process share one read-only array."""
    this = _c.detector == detector
    digest = connection.scalar(sa.select(_c.digest).where(this))
    if digest and (risks := _in_use.get((digest, flag))) is not None:
        return risks
    row = digest and connection.execute(sa.select(_c.digest, _c.scores).where(this)).first()
    if not row:
        return np.empty(0)
    risks = mirror(_unpack(row.scores), flag)
    risks.flags.writeable = False
    return _in_use.setdefault((row.digest, flag), risks)


def find(connection: Connection, detector: str) -> AttackSuite | None:
    row = connection.execute(sa.select(attack_suites).where(_c.detector == detector)).first()
    return AttackSuite(_unpack(row.scores), row.ids and json.loads(row.ids)) if row else None


def save(connection: Connection, detector: str, suite: AttackSuite) -> None:
    delete(connection, detector)
    packed, ids = suite.scores.astype(_PACKED).tobytes(), suite.ids and json.dumps(suite.ids)
    new = attack_suites.insert().values(detector=detector, scores=packed, ids=ids)
    connection.execute(new.values(digest=hashlib.sha256(packed).digest()))


def delete(connection: Connection, detector: str) -> bool:
    return bool(connection.execute(attack_suites.delete().where(_c.detector == detector)).rowcount)


def _unpack(packed: bytes) -> Floats:
    return np.frombuffer(packed, _PACKED).astype(np.float64)
