"""The settings that every HTML template is rendered with."""

from jinja2 import Environment, PackageLoader, StrictUndefined


def templates_in(package: str, folder: str) -> Environment:
    """Values are escaped, and a name that is not defined is an error."""
    return Environment(
        loader=PackageLoader(package, folder),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
