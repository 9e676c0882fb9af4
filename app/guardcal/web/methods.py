"""HEAD wherever there is GET, and every method of a path for a 405's `Allow`."""

from starlette.routing import Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")


class HeadAsGet:
    """Answers HEAD with a GET's headers. The reply ends there, which stops a long export."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "HEAD":
            return await self._app(scope, receive, send)

        async def headers_only(message: Message) -> None:
            if message["type"] == "http.response.start":
                await send(message)
                await send({"type": "http.response.body"})

        # A copy, since uvicorn goes by its own to know that no body is due.
        return await self._app({**scope, "method": "GET"}, receive, headers_only)


def allowed_methods(scope: Scope) -> list[str]:
    """The router names only those of the first route that has the path."""

    def is_routed(method: str) -> bool:
        trial = {"type": "http", "path": scope["path"], "headers": [], "method": method}
        return any(route.matches(dict(trial))[0] is Match.FULL for route in scope["app"].routes)

    if scope.get("root_path"):  # Within a mount, which matches any method. All hold static files.
        return ["GET", "HEAD"]
    return [method for method in METHODS if is_routed("GET" if method == "HEAD" else method)]
