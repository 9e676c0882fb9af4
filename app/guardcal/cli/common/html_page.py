"""Reports as one HTML file that loads nothing from anywhere."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path

from guardcal.cli.common.output import write_file
from guardcal.text.numbers import exact_percent
from guardcal.text.templating import templates_in

_COMMON_STYLE = "cli/assets/page.css"
_COMMON_SCRIPTS = ("web/dashboard/static/vendor/chart.umd.min.js", "cli/assets/plots.js")


def write_plotted_page(
    path: Path, template: str, script: str, *styles: str, **values: object
) -> None:
    """The template, script and styles are named by their paths in the package.

    The template extends assets/page.html, whose Content-Security-Policy allows only those.
    """
    style, script = _assets(_COMMON_STYLE, *styles), _assets(*_COMMON_SCRIPTS, script)
    allowed = f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'"
    environment = templates_in("guardcal", ".")
    page = environment.get_template(template).render(
        style=style, script=script, allowed=allowed, exact_percent=exact_percent, **values
    )
    write_file(path, page)


def _assets(*paths: str) -> str:
    return "".join(files("guardcal").joinpath(path).read_text(encoding="utf-8") for path in paths)


def _digest(text: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"
