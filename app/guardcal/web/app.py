"""Assembling the application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from anyio.to_thread import current_default_thread_limiter
from fastapi import Depends, FastAPI
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp

from guardcal.runtime.service import Service
from guardcal.runtime.settings import load_settings
from guardcal.web.api import (
    attacks,
    audits,
    batches,
    diff,
    drift,
    export,
    groups,
    health,
    intervals,
    keys,
    logs,
    metrics,
    ofrep,
    panels,
    pins,
    planning,
    policies,
    rates,
    removal,
    report,
    reviews,
    rules,
    scores,
    sources,
    thresholds,
)
from guardcal.web.api.reference import page, schema
from guardcal.web.auth import Authentication
from guardcal.web.body_limits import BodyLimits
from guardcal.web.dashboard.site import add_dashboard
from guardcal.web.dependencies import refuse_unknown_parameters
from guardcal.web.fast_paths import FastScorePosts, FastThresholdReads
from guardcal.web.loop_shares import LoopShares
from guardcal.web.methods import HeadAsGet
from guardcal.web.problems import handle_errors
from guardcal.web.request_metrics import Metered, Meters
from guardcal.web.turns import take_turn

ROUTERS = [
    scores.router,
    batches.router,
    removal.router,
    thresholds.router,
    pins.router,
    export.router,
    groups.router,
    intervals.router,
    reviews.router,
    rates.router,
    planning.router,
    audits.router,
    drift.router,
    policies.router,
    rules.router,
    panels.router,
    scores.panel_router,
    thresholds.panel_router,
    attacks.router,
    diff.router,
    sources.router,
    logs.router,
    report.router,
    keys.router,
    ofrep.router,
    health.router,
    metrics.router,
    page.router,
]


def create_app() -> ASGIApp:
    """For uvicorn, in each worker. The database must have been migrated."""
    service, meters = Service(load_settings()), Meters()
    api = create_api()
    api.state.service, api.state.meters = service, meters
    app = FastThresholdReads(BodyLimits(LoopShares(api), service.settings), service)
    return HeadAsGet(Metered(Authentication(app, service), meters))


def create_api() -> FastAPI:
    api = FastAPIOffline(
        title="guardcal",
        version=version("guardcal"),
        description=schema.DESCRIPTION,
        lifespan=_lifespan,
        dependencies=[Depends(refuse_unknown_parameters), Depends(take_turn, scope="function")],
        generate_unique_id_function=lambda route: route.name,
        redirect_slashes=False,
        docs_url=None,
        redoc_url=None,
        static_url="/docs/assets",
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    handle_errors(api)
    api.add_middleware(FastScorePosts)
    for router in ROUTERS:
        api.include_router(router)
    add_dashboard(api)
    schema.complete(api.openapi())
    return api


@asynccontextmanager
async def _lifespan(api: FastAPI) -> AsyncIterator[None]:
    service: Service = api.state.service
    # Requests queue in a lane, not for a connection, which leaves the loops their share.
    current_default_thread_limiter().total_tokens = service.lanes.threads
    service.start()
    try:
        yield
    finally:
        service.stop()
