"""The changes that a page can make. Each form has a preview, and the command that the API uses."""

from abc import abstractmethod
from datetime import UTC, datetime, timedelta
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, Field

from guardcal.domain.access import Caller, Selection
from guardcal.domain.analysis.totals import ALL_TIME, TimeRange
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.names import ShortName, StreamName, Text
from guardcal.domain.policy import MAIN, Pin
from guardcal.runtime import clock
from guardcal.runtime.commands.scores import remove_matching
from guardcal.runtime.commands.thresholds import accept_traffic, set_pin
from guardcal.runtime.queries import forecasts
from guardcal.runtime.queries.forecasts import Preview
from guardcal.runtime.queries.thresholds import threshold_of_version
from guardcal.runtime.service import Service
from guardcal.storage.scores.rows import Criteria
from guardcal.web.fields import MAX_ID, Finite, Instant, Note


def _in_utc(text: str) -> str:
    """The pages show times in UTC, so that is what one typed without an offset means."""
    try:
        time = datetime.fromisoformat(text.upper().strip().removesuffix("UTC").strip())
    except ValueError:
        return text
    return time.replace(tzinfo=time.tzinfo or UTC).isoformat()


TypedTime = Annotated[Instant, BeforeValidator(_in_utc)]
OrBlank = BeforeValidator(lambda text: (text or "").strip() or None)


class ChangeForm(BaseModel):
    note: Note | None = None

    @abstractmethod
    def preview(self, service: Service, name: StreamName) -> Preview | None:
        """None until enough has been filled in."""

    @abstractmethod
    def carry_out(self, service: Service, name: StreamName, caller: Caller) -> None: ...

    def as_previewed(self) -> Self:
        """With anything fixed that could otherwise change before it is confirmed."""
        return self


class AcceptForm(ChangeForm):
    """`resolves` lists the alarms that the preview showed, so that no later one is accepted."""

    resolves: str = ""

    def preview(self, service: Service, name: StreamName) -> Preview:
        return forecasts.of_acceptance(service, name)

    def carry_out(self, service: Service, name: StreamName, caller: Caller) -> None:
        accept_traffic(service, name, caller, self.note, only=self.resolves.split())


class PinForm(ChangeForm):
    """A `version` rolls back to its threshold."""

    threshold: Finite | None = None
    version: Annotated[int, Field(ge=1, le=MAX_ID)] | None = None
    level: ShortName | None = None
    hours: Annotated[int, Field(ge=1, le=24 * 366)] | None = None

    def preview(self, service: Service, name: StreamName) -> Preview | None:
        pin = self._pin(service, name)
        return forecasts.of_pin(service, name, pin, self.level or MAIN) if pin else None

    def carry_out(self, service: Service, name: StreamName, caller: Caller) -> None:
        if (pin := self._pin(service, name)) is None:
            raise InvalidInputError("Give the threshold to pin.")
        set_pin(service, name, pin, caller, level=self.level or MAIN)

    def _pin(self, service: Service, name: StreamName) -> Pin | None:
        threshold = self.threshold
        if self.version is not None:
            threshold = threshold_of_version(service, name, self.version, self.level or MAIN)
        ends = clock.now() + timedelta(hours=self.hours) if self.hours else None
        return None if threshold is None else Pin(threshold, ends, self.note)


class UnpinForm(ChangeForm):
    level: ShortName | None = None

    def preview(self, service: Service, name: StreamName) -> Preview:
        return forecasts.of_pin(service, name, None, self.level or MAIN)

    def carry_out(self, service: Service, name: StreamName, caller: Caller) -> None:
        set_pin(service, name, None, caller, self.note, self.level or MAIN)


class RemovalForm(ChangeForm):
    group: Text | None = None
    since: TypedTime | None = None
    until: TypedTime | None = None

    def as_previewed(self) -> Self:
        """Scores that arrive while the preview is being read were not counted in it."""
        now = clock.now()
        if not self.until and (self.since < now if self.since else self.group):
            return self.model_copy(update={"until": now})
        return self

    def preview(self, service: Service, name: StreamName) -> Preview | None:
        criteria = self._criteria()
        return forecasts.of_removal(service, name, criteria) if criteria else None

    def carry_out(self, service: Service, name: StreamName, caller: Caller) -> None:
        if (criteria := self._criteria()) is None:
            raise InvalidInputError("Give a group or a time.")
        this = Selection(caller.sources, name.source, name.detector)
        remove_matching(service, this, criteria, caller, dry_run=False, note=self.note)

    def _criteria(self) -> Criteria | None:
        during = TimeRange(self.since, self.until)
        if self.group is None and during == ALL_TIME:
            return None
        return Criteria(None, self.group, during.since, during.until)


FORMS: dict[str, type[ChangeForm]] = {
    "accept": AcceptForm,
    "pin": PinForm,
    "unpin": UnpinForm,
    "remove": RemovalForm,
}
"""By the kind of an alert's action, which is also the last part of the page's path."""
