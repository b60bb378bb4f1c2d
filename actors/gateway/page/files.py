"""The page's static files. They hold no data, so they need no login."""

from pathlib import Path

from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
)


class Files(StaticFiles):
    def __init__(self) -> None:
        # An editable install links each file.
        super().__init__(directory=Path(__file__).parent / "static", html=True, follow_symlink=True)

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        # A browser may keep them, but must ask each time, or it would run an old page against a new gateway.
        response.headers.update({"Content-Security-Policy": _POLICY, "Cache-Control": "no-cache"})
        return response
