"""Errors as JSON, with the right status."""

from collections.abc import Mapping
from typing import Any

from starlette.responses import JSONResponse

from tickplant.tuples import errors

# The first that fits.
_KINDS: list[tuple[type[errors.Error], int, str]] = [
    (errors.NotFoundError, 404, "not_found"),
    (errors.RowError, 400, "row"),
    (errors.QueryError, 400, "query"),
    (errors.DefinitionError, 400, "definition"),
    (errors.DiskFullError, 507, "disk_full"),
    (errors.OutcomeUnknownError, 504, "outcome_unknown"),
    (errors.UnavailableError, 503, "unavailable"),
    (errors.LockedError, 423, "locked"),
    (errors.WriteError, 409, "write"),
    (errors.PositionError, 409, "position"),
    (errors.ActorError, 409, "actor"),
    (errors.Error, 500, "internal"),
]
_KIND_BY_STATUS = {
    401: "login",
    403: "forbidden",
    404: "not_found",
    408: "timeout",
    413: "too_large",
    429: "busy",
    500: "internal",
    503: "busy",
}


class RequestError(errors.Error):
    """The gateway itself refuses a request."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers


def busy(message: str, status: int = 503) -> RequestError:
    return RequestError(status, f"{message}; try again later", {"Retry-After": "1"})


def describe_error(error: errors.Error) -> dict[str, Any]:
    if isinstance(error, RequestError):
        status, kind = error.status, _KIND_BY_STATUS.get(error.status, "request")
    else:
        status, kind = next((status, kind) for class_, status, kind in _KINDS if isinstance(error, class_))
    # A message may quote half of a surrogate pair, which JSON can spell and UTF-8 cannot.
    described = {"status": status, "kind": kind, "message": str(error).encode(errors="replace").decode()}
    if isinstance(error, errors.WriteError):
        described["rows_stored"] = error.rows_stored
    if isinstance(error, errors.RowError) and error.row is not None:
        described["row"] = error.row
    return described


def error_response(error: errors.Error, described: dict[str, Any] | None = None) -> JSONResponse:
    described = described or describe_error(error)
    return JSONResponse({"error": described}, described["status"], getattr(error, "headers", None))
