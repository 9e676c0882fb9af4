"""`guardcal policy`."""

from typing import Annotated, Any

import typer

from guardcal.cli.common.flags import AsJson
from guardcal.cli.common.output import print_json, print_table, say
from guardcal.cli.common.policy_flags import with_policy_flags
from guardcal.cli.common.remote import call, is_detector_pattern, stream_path
from guardcal.cli.common.replies import setting_text
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.names import DEFAULT_DETECTOR, WILDCARD, StreamName


@with_policy_flags("Changes")
def policy(
    changes: dict[str, Any],
    source: Annotated[
        str | None, typer.Argument(help="Left out: the detector's policy, or the service's.")
    ] = None,
    detector: Annotated[str | None, typer.Option(help="The detector, with its version.")] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Go back to inheriting.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a policy, or change it. For many streams at once, see `guardcal apply`."""
    if reset and changes:
        raise InvalidInputError("Give --reset or changes, not both.")
    # A policy once stored under a detector's pattern can still be reset.
    _refuse_patterns(source, None if reset else detector)
    method = "DELETE" if reset else "PATCH" if changes else "GET"
    path = "/v1/policy" if source is None else stream_path(source, "/policy")
    reply = call(method, path, body=changes or None, detector=detector)
    if as_json:
        return print_json(reply)
    say(f"The policy of {_whose(source, detector)}:")
    overrides, origins = reply.pop("overrides"), reply.pop("origins", {})
    rows = (
        (field, setting_text(value), "set here" if field in overrides else _from(origins, field))
        for field, value in reply.items()
    )
    return print_table(("Field", "Value", ""), rows)


def _refuse_patterns(source: str | None, detector: str | None) -> None:
    if WILDCARD in (source or "") or is_detector_pattern(detector):
        names = {"source": source, "detector": detector}
        given = "".join(f'{kind}: "{name}", ' for kind, name in names.items() if name)
        raise InvalidInputError(
            "`guardcal policy` takes exact names. Patterns go in rules: put this in a file, "
            f"and run `guardcal apply FILE`.\nrules:\n  - {{{given}policy: {{budget: 0.01}}}}"
        )


def _from(origins: dict[str, str], field: str) -> str:
    origin = origins.get(field, "default")
    if origin == "default":
        return "inherited"
    return f"inherited from {'' if origin.startswith('rule') else 'the '}{origin}"


def _whose(source: str | None, detector: str | None) -> str:
    if source is not None:
        return f"stream {StreamName(source, detector or DEFAULT_DETECTOR)}"
    if detector is not None:
        return f"detector {detector}, which its streams inherit"
    return "the service, which every stream inherits"
