"""Templates as responses, under a policy that lets a page load and run only our own files."""

from importlib.metadata import version
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic_core import to_json, to_jsonable_python

from guardcal.domain.alerts import page_path
from guardcal.domain.calibration.record_views import as_level
from guardcal.runtime import clock
from guardcal.text import labels, numbers, period_report, rates
from guardcal.text.templating import templates_in
from guardcal.web.auth import caller_or_stranger
from guardcal.web.dashboard.readings import fault_in_feed, level_readings, reading_of
from guardcal.web.problems import STATUS_HEADERS

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    # With "no-referrer", a browser would post our own forms from the Origin "null".
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

_templates = templates_in("guardcal.web.dashboard", "templates")
_templates.globals.update(
    caveats=labels.CAVEATS,
    distortions=labels.DISTORTIONS,
    fault_in_feed=fault_in_feed,
    level_readings=level_readings,
    reading_of=reading_of,
    span=rates.span,
    version=version("guardcal"),
)
_templates.filters.update(
    ago=labels.ago,
    as_level=as_level,
    counted=numbers.counted,
    event_sentence=lambda event: period_report.event_sentence(to_jsonable_python(event)),
    duration=labels.duration,
    ends=labels.ends,
    exact_percent=numbers.exact_percent,
    exact_score=lambda value: repr(value).removesuffix(".0"),
    json=lambda value: to_json(value).decode(),
    label=labels.label,
    moment=labels.moment,
    page_path=page_path,
    query=lambda fields: urlencode({name: value for name, value in fields.items() if value}),
    percent=rates.short_percent,
    rate_phrase=rates.rate_phrase,
    score=labels.score,
    thousands="{:,}".format,
)


def render(request: Request, template: str, status: int = 200, **values: object) -> HTMLResponse:
    page = _templates.get_template(template).render(
        root=_root(request),
        here=path_of(request),
        now=clock.now(),
        caller=caller_or_stranger(request.scope),
        keys_on=request.app.state.service.keyring is not None,
        **values,
    )
    return HTMLResponse(page, status, {**STATUS_HEADERS.get(status, {}), **_HEADERS})


def redirect(request: Request, path: str) -> RedirectResponse:
    return RedirectResponse(_root(request) + path, 303, _HEADERS)


def path_of(request: Request) -> str:
    """The request's path with its query, as the service sees it."""
    path, query = (request.scope[part].decode("latin-1") for part in ("raw_path", "query_string"))
    return f"{path}?{query}" if query else str(path)


def _root(request: Request) -> str:
    """Relative links keep working behind a proxy that serves guardcal under a path of its own."""
    return "/".join([".."] * (request.scope["raw_path"].count(b"/") - 1)) or "."
