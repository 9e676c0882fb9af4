"""Templates as responses, under a policy that lets a page load and run only our own files."""

from importlib.metadata import version

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic_core import to_json

from guardcal.domain.alerts import page_path
from guardcal.runtime import clock
from guardcal.text import labels, numbers, rates

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}

_templates = Environment(
    loader=PackageLoader("guardcal.web.dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(version=version("guardcal"), caveats=labels.CAVEATS, span=rates.span)
_templates.filters.update(
    ago=labels.ago,
    counted=numbers.counted,
    duration=labels.duration,
    ends=labels.ends,
    exact_percent=numbers.exact_percent,
    json=lambda value: to_json(value).decode(),
    label=labels.label,
    moment=labels.moment,
    page_path=page_path,
    percent=rates.short_percent,
    rate_phrase=rates.rate_phrase,
    score=labels.score,
    thousands="{:,}".format,
)


def render(request: Request, template: str, status: int = 200, **values: object) -> HTMLResponse:
    # Relative links keep working behind a proxy that serves guardcal under a path of its own.
    root = "/".join([".."] * (request.scope["raw_path"].count(b"/") - 1)) or "."
    page = _templates.get_template(template).render(root=root, now=clock.now(), **values)
    return HTMLResponse(page, status, _HEADERS)
