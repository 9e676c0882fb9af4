"""Makes docs/dashboard.png from the demo.

Run from the repository's root: python -m scripts.screenshot
"""

import tempfile

from tests.support.browser import Visit, chromium
from tests.support.needs import ROOT
from tests.support.server import Server

IMAGE = ROOT / "docs" / "dashboard.png"
WIDTH = 1200


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        # The usual address, so that the commands are shown as most users will see them.
        Server(f"sqlite:///{folder}/demo.db", "--demo", public_url="http://127.0.0.1:8000") as demo,
        chromium() as browser,
        Visit(browser, f"{demo.url}/streams/demo-shifted") as visit,
    ):
        visit.page.set_viewport_size({"width": WIDTH, "height": 800})
        visit.page.reload()
        height = visit.page.evaluate("document.querySelector('#strata').offsetTop")
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": height}
        visit.page.screenshot(path=IMAGE, full_page=True, clip=clip)
    print(f"Wrote {IMAGE.relative_to(ROOT)}, {IMAGE.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()
