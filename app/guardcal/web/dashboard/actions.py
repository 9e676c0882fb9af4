"""A page for each change: GET shows what it would do, and POST does it."""

from functools import partial

from fastapi import Request, Response
from pydantic import ValidationError

from guardcal.domain.alerts import page_path
from guardcal.domain.errors import ConflictError, InvalidInputError
from guardcal.domain.names import StreamName
from guardcal.runtime.queries.streams import calibrated_stream
from guardcal.runtime.service import Service
from guardcal.web.dashboard.forms import FORMS, ChangeForm
from guardcal.web.dashboard.rendering import redirect, render
from guardcal.web.dashboard.routing import PostedForm, page_router
from guardcal.web.dependencies import AdminStream, AnyCaller, TheService
from guardcal.web.problems import explain, status_of
from guardcal.web.turns import slow_read

router = page_router()


def _typed(request: Request) -> dict[str, str]:
    return {name: value for name, value in request.query_params.items() if value}


def _filled(kind: str, fields: dict[str, str]) -> ChangeForm:
    try:
        return FORMS[kind].model_validate(fields)
    except ValidationError as error:
        raise InvalidInputError(explain(error.errors())) from None


def _preview_page(
    kind: str, request: Request, stream: StreamName, service: Service, refusal: str | None = None
) -> Response:
    """`refusal` says why the change that was just confirmed was not made."""
    typed = _typed(request)
    record = calibrated_stream(service, stream).published.record
    show = partial(render, request, f"actions/{kind}.html", record=record, typed=typed)
    try:
        form = _filled(kind, typed).as_previewed()
        preview = form.preview(service, stream)
    except (InvalidInputError, ConflictError) as error:
        return show(status_of(error), preview=None, error=str(error))
    agreed = form.model_dump(mode="json", exclude_defaults=True, exclude={"note"})
    return show(409 if refusal else 200, preview=preview, error=refusal, form=form, agreed=agreed)


def _add_page(kind: str) -> None:
    @router.get(f"/streams/{{source}}/{kind}")
    @slow_read
    def preview_change(request: Request, stream: AdminStream, service: TheService) -> Response:
        return _preview_page(kind, request, stream, service)

    @router.post(f"/streams/{{source}}/{kind}")
    def make_change(
        request: Request,
        stream: AdminStream,
        caller: AnyCaller,
        service: TheService,
        form: PostedForm,
    ) -> Response:
        try:
            _filled(kind, _typed(request) | form).carry_out(service, stream, caller)
        except ConflictError as error:
            return _preview_page(kind, request, stream, service, refusal=str(error))
        return redirect(request, page_path(stream))


for _kind in FORMS:
    _add_page(_kind)
