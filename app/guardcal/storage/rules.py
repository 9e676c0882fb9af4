"""The policy rules: one document, which each process parses once."""

import hashlib
import json
from collections.abc import Sequence

import sqlalchemy as sa

from guardcal.domain.rules import PolicyRule, RuleIndex
from guardcal.storage.db.database import Connection
from guardcal.storage.db.tables import policy_rules

DIGEST = sa.select(policy_rules.c.digest).scalar_subquery()
"""Stands for the rules in a query, so that loading a stream does not fetch them all."""

_NO_RULES = RuleIndex()
# Keyed by content, so it stays true after a rollback, a restore or a failover.
_latest: tuple[str, RuleIndex] = ("", _NO_RULES)


def load(connection: Connection, digest: str | None) -> RuleIndex:
    """The rules with this DIGEST, or those that have replaced them since it was read."""
    global _latest
    known, index = _latest
    if digest == known:
        return index
    if digest is None or (row := connection.execute(sa.select(policy_rules)).first()) is None:
        return _NO_RULES
    stored = json.loads(row.rules)
    index = RuleIndex(PolicyRule(r["source"], r["detector"], r["policy"]) for r in stored)
    _latest = (row.digest, index)
    return index


def current(connection: Connection) -> RuleIndex:
    return load(connection, connection.scalar(sa.select(DIGEST)))


def save(connection: Connection, rules: Sequence[PolicyRule]) -> None:
    text = json.dumps([vars(rule) for rule in rules])
    digest = hashlib.sha256(text.encode()).hexdigest()
    connection.execute(policy_rules.delete())
    connection.execute(policy_rules.insert().values(digest=digest, rules=text))
