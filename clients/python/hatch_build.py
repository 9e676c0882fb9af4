"""Take the client's modules from the project's tree, which holds the only copy of them."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class TakeClient(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        here = Path(self.root)
        if not (here / "PKG-INFO").exists():  # An unpacked sdist has them already.
            project = here.parents[1]
            build_data["force_include"] |= {
                str(project / "app/guardcal/client"): "guardcal/_client_alone",
                str(project / "LICENSE"): "guardcal/_client_alone/LICENSE",
            }
