"""What can go wrong, in words that a user can act on."""


class GuardcalError(Exception):
    """The root of every expected failure. Its message is shown to the user."""


class InvalidInputError(GuardcalError):
    pass


class UnauthenticatedError(GuardcalError):
    pass


class ForbiddenError(GuardcalError):
    pass


class NotFoundError(GuardcalError):
    pass


class ConflictError(GuardcalError):
    pass


class TooLargeError(GuardcalError):
    pass


class UnsupportedMediaError(GuardcalError):
    pass


class UnavailableError(GuardcalError):
    """Trying again later may work."""


class OverShareError(UnavailableError):
    """The caller's key already has its share of something that all keys need."""


class AbandonedError(UnavailableError):
    """The caller hung up, so the work was stopped."""


def changing_too_quickly() -> UnavailableError:
    """For work that has lost several races with other changes to its stream."""
    return UnavailableError("The stream is changing too quickly. Try again shortly.")


def stream_deleted() -> NotFoundError:
    """For a stream that has gone since its id was looked up."""
    return NotFoundError("The stream has been deleted.")


def no_attack_suite(detector: str) -> NotFoundError:
    return NotFoundError(f"Detector {detector!r} has no attack suite.")
