"""Running the step for one stream: read, compute without a lock, commit if nothing changed."""

import logging
from dataclasses import dataclass, replace
from datetime import datetime

from guardcal.domain.calibration.choosing.lending import needs_loan, offers_from
from guardcal.domain.calibration.state import State, Tuning
from guardcal.domain.calibration.step import step
from guardcal.domain.calibration.window import RECENT_SIZE, Evidence, extend, gathered
from guardcal.storage import attack_suites, history, states
from guardcal.storage.codecs import RECORD
from guardcal.storage.db.database import Connection, Database
from guardcal.storage.db.shards import await_commits
from guardcal.storage.loans import Borrower
from guardcal.storage.records import ServedRecord
from guardcal.storage.scores.read import ScoreReader
from guardcal.storage.states import Snapshot
from guardcal.text.statement import statement
from guardcal.workflows.announce import Audience, announce
from guardcal.workflows.lend import LoanBook
from guardcal.workflows.pins import end_expired_pins

log = logging.getLogger(__name__)

MAX_SCORES_PER_STEP = 200_000


@dataclass(frozen=True)
class CachedEvidence:
    """A stream's evidence, good for as long as its epoch and the database's generation last."""

    epoch: int
    evidence: Evidence
    generation: int

    @property
    def nbytes(self) -> int:
        """Without the attack suite, of which a detector's streams share one copy."""
        return self.evidence.nbytes - self.evidence.suite.nbytes


@dataclass(frozen=True)
class Recalibrated:
    current: ServedRecord
    warm: CachedEvidence | None
    cursor: int
    last_seq: int


def recalibrate(
    database: Database,
    stream_id: int,
    warm: CachedEvidence | None,
    *,
    tuning: Tuning,
    audience: Audience,
    now: datetime,
    force: bool,
    book: LoanBook | None = None,
) -> Recalibrated | None:
    """None if someone else changed the stream meanwhile; nothing is then written."""
    generation = database.generation
    warm = warm if warm and warm.generation == generation else None
    with database.read() as connection:
        seen = states.load(connection, stream_id, tuning)
        if not force and _up_to_date(seen, now):
            unchanged = seen.current(seen.revision, seen.record)
            return Recalibrated(unchanged, warm, seen.cursor, seen.last_seq)
        await_commits(connection, [stream_id])
        stream, state = seen.stream, seen.state or State(seen.stream.policy)
        if state.cursor and len(state.sums) < len(stream.monitors):
            log.warning("Rebuilding the monitors of %s from its stored scores", stream.name)
        borrower = _as_borrower(connection, seen, book or LoanBook())
        reader = ScoreReader(connection, stream_id, stream.policy, stream.members)
        through = min(seen.last_seq, state.cursor + MAX_SCORES_PER_STEP)
        state, evidence = step(
            replace(stream, loan=borrower.loan) if borrower else stream,
            state,
            _evidence(connection, seen, state, warm, reader, now),
            reader,
            reader.between(state.cursor, through),
            through=through,
            now=now,
            wording=statement,
            requests=seen.requests,
            force=force or seen.failing,
        )
    if seen.state is None and (served := seen.served) and (published := state.published):
        # An earlier release calibrated it, during an upgrade. Its versions stay in the history.
        record = replace(published.record, version=served.version + 1)
        state = replace(state, published=replace(published, record=record))
    current = _commit(database, generation, seen, state, evidence, borrower, audience, now)
    if current is None:
        return None
    return Recalibrated(
        current, CachedEvidence(seen.epoch, evidence, generation), through, seen.last_seq
    )


def _up_to_date(seen: Snapshot, now: datetime) -> bool:
    """Another replica may have done the work since this stream was found due."""
    return seen.cursor == seen.last_seq and (seen.due_at is None or seen.due_at > now)


def _as_borrower(connection: Connection, seen: Snapshot, book: LoanBook) -> Borrower | None:
    """With the stored loan, so that every replica serves the same; or else with a first one."""
    if seen.pool is None:
        return None
    borrower = Borrower(seen.id, seen.sibling, seen.pool, None)
    if seen.borrower and replace(seen.borrower, loan=None) == borrower:
        return seen.borrower
    if seen.state and not needs_loan(seen.state):
        return borrower
    return replace(borrower, loan=book.first_loan(connection, seen.pool, seen.sibling))


def _evidence(
    connection: Connection,
    seen: Snapshot,
    state: State,
    warm: CachedEvidence | None,
    reader: ScoreReader,
    now: datetime,
) -> Evidence:
    """As of the cursor: from memory, if no restart or outage has been decided since."""
    bounds = replace(state, policy=seen.stream.policy).bounds(now)
    max_attacks, published = seen.stream.tuning.max_attacks, state.published
    if warm and warm.epoch == seen.epoch and not seen.must_reload:
        had = warm.evidence.bounds
        behind = state.cursor - had.through
        if bounds.follows(had):
            if behind == 0:
                return warm.evidence
            if 0 < behind <= bounds.size + RECENT_SIZE:
                missed = reader.between(had.through, state.cursor)
                return extend(warm.evidence, missed, bounds, max_attacks)
    # Only what people do can bring back scores that were too old for the published window.
    lowest_seq = published.span[0] if published and not seen.must_reload else 0
    suite = attack_suites.risks_of(connection, seen.stream.name.detector, seen.stream.policy.flag)
    return gathered(reader.evidence(bounds, max_attacks, lowest_seq), bounds, max_attacks, suite)


def _commit(
    database: Database,
    generation: int,
    seen: Snapshot,
    state: State,
    evidence: Evidence,
    borrower: Borrower | None,
    audience: Audience,
    now: datetime,
) -> ServedRecord | None:
    published, earlier = state.published, seen.state and seen.state.published
    assert published, "a stream's first step always publishes"
    record = RECORD.dump_json(published.record).decode()
    offers = None if published is earlier else offers_from(published, evidence)
    borrower = borrower if needs_loan(state) else None
    with database.write(generation) as connection:
        if not states.commit(connection, seen, state, record, offers, borrower):
            return None
        if seen.stream.pins:
            end_expired_pins(connection, seen.id, seen.stream.name, now)
        if not earlier or published.record.version != earlier.record.version:
            history.add(connection, seen.id, published, record)
        if not earlier or published.findings != earlier.findings:
            announce(connection, audience, seen.id, seen.stream.name, published.findings, now)
    return seen.current(seen.revision + 1, record)
