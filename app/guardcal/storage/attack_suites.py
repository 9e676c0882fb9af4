"""One attack suite for each detector, for those of its streams with no attacks of their own."""

import json
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from guardcal.stats.arrays import Floats
from guardcal.storage.db.database import Connection
from guardcal.storage.db.tables import attack_suites

_c = attack_suites.c
# A suite is always read and replaced whole, so its scores are packed into one value.
_PACKED = "<f8"


@dataclass(frozen=True)
class AttackSuite:
    """Scores on the detector's own scale, in the order sent. `ids` name the attacks."""

    scores: Floats
    ids: list[str] | None = None


def scores_of(connection: Connection, detector: str) -> Floats:
    """The suite's scores, not yet mirrored by any stream's `flag`. Empty if there is none."""
    packed = connection.scalar(sa.select(_c.scores).where(_c.detector == detector))
    return _unpack(packed or b"")


def find(connection: Connection, detector: str) -> AttackSuite | None:
    row = connection.execute(sa.select(attack_suites).where(_c.detector == detector)).first()
    return AttackSuite(_unpack(row.scores), row.ids and json.loads(row.ids)) if row else None


def save(connection: Connection, detector: str, suite: AttackSuite) -> None:
    delete(connection, detector)
    packed, ids = suite.scores.astype(_PACKED).tobytes(), suite.ids and json.dumps(suite.ids)
    connection.execute(attack_suites.insert().values(detector=detector, scores=packed, ids=ids))


def delete(connection: Connection, detector: str) -> bool:
    return bool(connection.execute(attack_suites.delete().where(_c.detector == detector)).rowcount)


def _unpack(packed: bytes) -> Floats:
    return np.frombuffer(packed, _PACKED).astype(np.float64)
