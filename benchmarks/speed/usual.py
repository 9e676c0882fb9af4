"""The usual design: an ORM object for each score, and a session and a commit for each request.

It has no keys, metrics or monitors, and never recalibrates, all of which favours it.
"""

import os
from datetime import UTC, datetime
from typing import Annotated

import sqlalchemy as sa
from fastapi import Depends, FastAPI
from pydantic import BaseModel
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column


class Base(DeclarativeBase):
    pass


class Score(Base):
    __tablename__ = "scores"
    __table_args__ = (sa.Index("by_source", "source", "id"),)
    id: Mapped[int] = mapped_column(sa.BigInteger, primary_key=True)
    source: Mapped[str]
    score: Mapped[float] = mapped_column(sa.Double)
    observed_at: Mapped[datetime] = mapped_column(sa.DateTime(timezone=True))


class ThresholdRow(Base):
    __tablename__ = "thresholds"
    source: Mapped[str] = mapped_column(primary_key=True)
    threshold: Mapped[float] = mapped_column(sa.Double)


class Body(BaseModel):
    scores: list[float]


engine = sa.create_engine(os.environ["DATABASE_URL"], pool_size=40)
Base.metadata.create_all(engine)
with Session(engine) as first, first.begin():
    first.add(ThresholdRow(source="s0", threshold=0.03))

app = FastAPI(
    telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False}
)


def open_session():
    with Session(engine) as session:
        yield session


@app.post("/v1/sources/{source}/scores")
def post_scores(source: str, body: Body, session: Annotated[Session, Depends(open_session)]):
    now = datetime.now(UTC)
    session.add_all(Score(source=source, score=score, observed_at=now) for score in body.scores)
    session.commit()
    return {"accepted": len(body.scores)}


@app.get("/v1/sources/{source}/threshold")
def get_threshold(source: str, session: Annotated[Session, Depends(open_session)]):
    return {"threshold": session.get_one(ThresholdRow, source).threshold}
