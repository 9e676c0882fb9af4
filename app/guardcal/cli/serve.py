"""`guardcal serve`."""

import ipaddress
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from guardcal.cli.common.output import say
from guardcal.cli.migrate import migrate_database
from guardcal.domain.errors import GuardcalError
from guardcal.runtime.worker_signal import FOLDER_VARIABLE

if TYPE_CHECKING:
    from guardcal.runtime.settings import Settings

GRACE_SECONDS = 25

_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "loggers": {
        name: {"handlers": ["stderr"], "level": "INFO"} for name in ("guardcal", "uvicorn")
    },
}


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    workers: Annotated[
        int, typer.Option(min=1, envvar="GUARDCAL_WORKERS", help="Processes sharing the port.")
    ] = 1,
    demo: Annotated[bool, typer.Option("--demo", help="Load real sample scores first.")] = False,
) -> None:
    """Migrate the database, then run the API, the dashboard and the background work."""
    import uvicorn

    from guardcal.runtime.settings import load_settings

    # Workers read their settings from the environment.
    if not os.environ.get("GUARDCAL_PUBLIC_URL"):
        os.environ["GUARDCAL_PUBLIC_URL"] = _own_url(host, port)
    settings = load_settings()
    if not (settings.admin_key or settings.allow_no_auth or _is_loopback(host)):
        raise GuardcalError(
            f"Refusing to listen on {host} with no key: anyone who reached it could move your "
            "thresholds. Set GUARDCAL_ADMIN_KEY, or GUARDCAL_ALLOW_NO_AUTH=true."
        )
    _check_free(host, port)
    for caution in settings.cautions():
        say(f"Warning: {caution}", stderr=True)
    say(f"Using the database at {migrate_database(settings)}", stderr=True)
    if demo:
        _load_demo(settings)
    with _shared_folder(workers):
        uvicorn.run(
            "guardcal.web.app:create_app" if workers == 1 else "guardcal.cli.worker:create_app",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            http="guardcal.web.no_upgrades:NoUpgrades",
            ws="none",
            lifespan="on",
            log_config=_LOGGING,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            # Longer than load balancers keep an idle connection, so that they close it first.
            timeout_keep_alive=75,
            timeout_graceful_shutdown=GRACE_SECONDS,
            timeout_worker_healthcheck=60,
        )


def _check_free(host: str, port: int) -> None:
    """Before the database is touched: a second server started by mistake should change nothing."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.socket(family) as trial:
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            trial.bind((host, port))
    except OSError as error:
        raise GuardcalError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Check --host and --port."
        ) from error


def _load_demo(settings: "Settings") -> None:
    from guardcal.runtime.demo import load_demo
    from guardcal.runtime.demo_stories import FIRST_SOURCE

    load_demo(settings)
    url = settings.audience.base_url
    key = ' -H "Authorization: Bearer $GUARDCAL_ADMIN_KEY"' if settings.admin_key else ""
    say(f"Demo scores are loaded. The dashboard is at {url}/ and the API docs at {url}/docs")
    say(f"Try: curl{key} {url}/v1/sources/{FIRST_SOURCE}/threshold")


@contextmanager
def _shared_folder(workers: int) -> Iterator[None]:
    """Where workers find each other's counters, and news of each other's thresholds."""
    if workers == 1:
        yield
        return
    with TemporaryDirectory(prefix="guardcal-workers-") as folder:
        os.environ[FOLDER_VARIABLE] = os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        yield


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _own_url(host: str, port: int) -> str:
    host = "localhost" if host in ("", "0.0.0.0", "::") else host
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
