"""Liveness and readiness."""

from dataclasses import dataclass
from typing import Literal

from fastapi import APIRouter

from guardcal.web.dependencies import TheService

router = APIRouter(tags=["Operations"])


@dataclass(frozen=True)
class Health:
    status: Literal["ok", "degraded"]


@router.get("/healthz")
async def liveness() -> Health:
    """The process is answering."""
    return Health("ok")


@router.get("/readyz")
async def readiness(service: TheService) -> Health:
    """Thresholds are in memory; the port opens only once they are.

    If its database is down or full, a replica is `degraded` but still ready. That befalls every
    replica at the same moment, and taking them all away would stop threshold reads too.
    """
    return Health("ok" if service.database_up and service.database.writable else "degraded")
