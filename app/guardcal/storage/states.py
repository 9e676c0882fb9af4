"""The `stream_state` table: what recalibration reads and commits, and what asks for one."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from guardcal.domain.calibration.choosing.lending import Pool, pool_of, sibling_of
from guardcal.domain.calibration.record import Threshold, cutoffs_of
from guardcal.domain.calibration.state import Requests, State, Stream, Tuning
from guardcal.domain.errors import stream_deleted
from guardcal.domain.names import StreamName
from guardcal.domain.panels import panel_policy
from guardcal.domain.policy import MAIN, Overrides, Pin, same_evidence
from guardcal.stats.borrowing import Loan, Offers
from guardcal.storage import codecs, loans, policies
from guardcal.storage.db.database import Connection
from guardcal.storage.db.dialect import among
from guardcal.storage.db.tables import stream_state, streams
from guardcal.storage.records import ServedRecord

_c = stream_state.c

_LOAD = (
    sa.select(
        streams,
        stream_state,
        *policies.INHERITED,
    )
    .join(stream_state)
    .where(streams.c.id == sa.bindparam("id"))
)
_COMMIT = stream_state.update().where(
    _c.stream_id == sa.bindparam("id"), _c.revision == sa.bindparam("seen")
)
_UNSEEN, _DEADLINE = streams.c.last_seq - _c.cursor, _c.due_at <= sa.bindparam("now")
_URGENT = _DEADLINE | _c.record.is_(None) | _c.scores_needed.between(1, _UNSEEN)
_DUE = (
    sa.select(_c.stream_id, streams.c.created_by, streams.c.last_seq, _c.cursor)
    .add_columns(sa.func.coalesce(_URGENT, False), streams.c.members)
    .join(streams)
    .where(((_UNSEEN > 0) & _c.failed_at.is_(None)) | _DEADLINE)
)


class DueStream(NamedTuple):
    id: int
    tenant: str | None
    last_seq: int
    cursor: int
    urgent: bool
    """It has a deadline, or no record yet, or the scores that its window was short of."""
    columns: int = 1
    """The scores under each seq: for a panel, one of each member."""


@dataclass(frozen=True)
class Snapshot:
    """One stream, as of one revision."""

    id: int
    stream: Stream
    last_seq: int
    revision: int
    epoch: int
    """Rises with every change that a cached window cannot follow."""
    cursor: int
    due_at: datetime | None
    requests: Requests
    failing: bool
    record: str | None
    state: State | None
    """None until this release has calibrated it."""
    sibling: str
    pool: Pool | None
    """Where it may borrow."""
    borrower: loans.Borrower | None
    """Where it has been borrowing, and what it is lent there."""

    @property
    def amendment_pending(self) -> bool:
        """Whether people have asked for something that the state does not yet reflect."""
        if self.state is None or self.state.policy != self.stream.policy:
            return True
        return self.must_reload

    @property
    def must_reload(self) -> bool:
        """Whether what people have asked for changes which scores count."""
        if self.state is None or not same_evidence(self.state.policy, self.stream.policy):
            return True
        return self.requests != Requests() or self.state.panel != self.stream.members

    def current(self, revision: int, record: str | None) -> ServedRecord:
        return ServedRecord(self.stream.name, self.id, revision, record, bool(self.stream.members))

    @property
    def served(self) -> Threshold | None:
        return codecs.RECORD.validate_json(self.record) if self.record else None


def as_set(connection: Connection, stream_id: int) -> tuple[Stream, Threshold | None]:
    """What people have set, and what is served. It works even if the decisions are unreadable."""
    row = _row(connection, stream_id)
    served = codecs.RECORD.validate_json(row.record) if row.record else None
    return _stream(connection, row, Tuning()), served


def _row(connection: Connection, stream_id: int) -> sa.Row[Any]:
    if (row := connection.execute(_LOAD, {"id": stream_id}).first()) is None:
        raise stream_deleted()
    return row


def _stream(connection: Connection, row: sa.Row[Any], tuning: Tuning) -> Stream:
    policy, pins = policies.in_force(connection, row), codecs.decode_pins(row.pin, row.level_pins)
    return Stream(
        name=StreamName(row.source, row.detector),
        policy=panel_policy(policy) if row.members else policy,
        silent_since=row.last_score_at or row.created_at,
        pin=pins.pop(MAIN, None),
        tuning=tuning,
        level_pins=pins,
        members=policies.members_of(connection, row, policy.flag) if row.members else (),
    )


def load(connection: Connection, stream_id: int, tuning: Tuning) -> Snapshot:
    row = _row(connection, stream_id)
    stream = _stream(connection, row, tuning)
    return Snapshot(
        id=stream_id,
        stream=stream,
        last_seq=row.last_seq,
        revision=row.revision,
        epoch=row.epoch,
        cursor=row.cursor,
        due_at=row.due_at,
        requests=Requests(row.removed_from, row.accept_requested),
        failing=row.failed_at is not None,
        record=row.record,
        state=_state(row),
        sibling=sibling_of(stream, row.created_by),
        pool=pool_of(stream, json.loads(row.set_by_tenant or "[]")),
        borrower=row.pool and loans.borrower(stream_id, row.sibling, row.pool, row.loan),
    )


def _state(row: sa.Row[Any]) -> State | None:
    if row.decisions is None:
        return None
    return codecs.decode_state(row.decisions, row.published, row.record, row.state)


def commit(
    connection: Connection,
    seen: Snapshot,
    state: State,
    record: str,
    offers: Offers | None = None,
    borrower: loans.Borrower | None = None,
) -> bool:
    """False, with nothing written, if the stream has changed since the snapshot.

    `offers` are stored only with something newly published.
    """
    values: dict[str, Any] = {
        "id": seen.id,
        "seen": seen.revision,
        "revision": seen.revision + 1,
        "cursor": state.cursor,
        "due_at": state.due_at,
        "failed_at": None,
        "baseline_after": state.decisions.baseline_after,
        "removed_from": None,
        "accept_requested": False,
        "state": codecs.encode_sums(state),
        "decisions": codecs.encode_decisions(state),
        "sibling": seen.sibling,
        "pool": loans.encode_pool(borrower.pool if borrower else None),
        "loan": loans.encode_loan(borrower.loan if borrower else None),
    }
    if (published := state.published) and (
        seen.failing or not seen.state or published is not seen.state.published
    ):
        cutoffs, short = cutoffs_of(published.record), published.record.budgets
        values |= {
            "version": published.record.version,
            "threshold": published.record.threshold,
            "flag": published.record.flag,
            "cutoffs": cutoffs and codecs.CUTOFFS.dump_json(cutoffs).decode(),
            "scores_needed": min(filter(None, (each.scores_needed for each in short)), default=0),
            "record": record,
            "published": codecs.encode_published(state.policy, published),
            "summary": codecs.SUMMARY.dump_json(published.summary).decode(),
            "offers": loans.encode_offers(offers),
        }
    return bool(connection.execute(_COMMIT, values).rowcount)


def due(connection: Connection, now: datetime) -> list[DueStream]:
    """Streams with news or a deadline. One that is failing waits for its deadline."""
    return [
        DueStream._make((*row, len(json.loads(members)) if members else 1))
        for *row, members in connection.execute(_DUE, {"now": now})
    ]


def mark_failed(connection: Connection, stream_id: int, now: datetime, retry_at: datetime) -> None:
    """Say on the served record, too, that it is no longer kept up to date."""
    this = _c.stream_id == stream_id
    text = connection.scalar(sa.select(_c.record).where(this).with_for_update(key_share=True))
    if text and "recalibration_failing" not in (record := json.loads(text))["warnings"]:
        record["warnings"].append("recalibration_failing")
        text = json.dumps(record)
    failed_at = sa.func.coalesce(_c.failed_at, sa.literal(now, _c.failed_at.type))
    _touch(connection, this, retry_at, failed_at=failed_at, record=text)


def set_overrides(
    connection: Connection,
    stream_id: int,
    own: Overrides,
    by_tenant: Collection[str],
    now: datetime,
) -> None:
    """`by_tenant` names the fields that a scoped key set."""
    values = {"overrides": json.dumps(own), "set_by_tenant": json.dumps(sorted(by_tenant))}
    _touch(connection, _c.stream_id == stream_id, now, **values)


def set_by_tenant(connection: Connection, stream_id: int) -> set[str]:
    text = connection.scalar(sa.select(_c.set_by_tenant).where(_c.stream_id == stream_id))
    return set(json.loads(text or "[]"))


def invalidate(connection: Connection, stream_ids: Sequence[int], now: datetime) -> None:
    """Have these streams recalibrated from storage."""
    _invalidate(connection, among(connection, _c.stream_id, stream_ids), now)


def touch(connection: Connection, stream_ids: Sequence[int], now: datetime) -> None:
    """Have these streams recalibrated from the scores that are in memory."""
    _touch(connection, among(connection, _c.stream_id, stream_ids), now)


def set_loan(
    connection: Connection, stream_ids: Sequence[int], pool: Pool, loan: Loan | None, now: datetime
) -> None:
    """For those of the streams that still borrow from this pool."""
    which = among(connection, _c.stream_id, stream_ids) & (_c.pool == loans.encode_pool(pool))
    _touch(connection, which, now, loan=loans.encode_loan(loan))


def lock(connection: Connection, stream_id: int) -> None:
    """Keep other people's changes and recalibration out until the transaction ends."""
    row = sa.select(_c.stream_id).where(_c.stream_id == stream_id)
    connection.execute(row.with_for_update(key_share=True))


def pins_of(connection: Connection, stream_id: int) -> dict[str, Pin]:
    """The stream's pins by level, expired ones included."""
    query = sa.select(_c.pin, _c.level_pins).where(_c.stream_id == stream_id)
    return codecs.decode_pins(*connection.execute(query).first() or (None, None))


def save_pins(connection: Connection, stream_id: int, pins: Mapping[str, Pin]) -> None:
    """This asks for no recalibration, since forgetting an expired pin changes nothing served."""
    levels = dict(pins)
    main = levels.pop(MAIN, None)
    update = stream_state.update().where(_c.stream_id == stream_id)
    connection.execute(
        update.values(
            pin=main and codecs.PIN.dump_json(main).decode(),
            level_pins=codecs.LEVEL_PINS.dump_json(levels).decode() if levels else None,
        )
    )


def request_accept(connection: Connection, stream_id: int, now: datetime) -> None:
    _invalidate(connection, _c.stream_id == stream_id, now, accept_requested=True)


def note_removal(
    connection: Connection, stream_id: int, first_seq: int | None, now: datetime
) -> None:
    """Benign scores from this seq on were removed or relabelled; None if only attacks were."""
    lowest: sa.ColumnElement[Any] = _c.removed_from
    if first_seq is not None:
        lowest = sa.case((_c.removed_from < first_seq, _c.removed_from), else_=first_seq)
    _invalidate(connection, _c.stream_id == stream_id, now, removed_from=lowest)


def _invalidate(
    connection: Connection, which: sa.ColumnElement[bool], now: datetime, **values: object
) -> None:
    _touch(connection, which, now, epoch=_c.epoch + 1, **values)


def _touch(
    connection: Connection, which: sa.ColumnElement[bool], due_at: datetime, **values: object
) -> None:
    """The new revision fails any recalibration under way; the deadline outlives a crash."""
    update = stream_state.update().where(which)
    connection.execute(update.values(revision=_c.revision + 1, due_at=due_at, **values))
