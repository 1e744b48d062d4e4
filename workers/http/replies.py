"""Every failure as JSON with the right status, and the headers that each reply carries."""

from http import HTTPStatus

import structlog
from aiohttp import hdrs, web
from aiohttp.typedefs import Handler
from pydantic import BaseModel

from rdvi import meters
from rdvi.errors import Reason, RejectedError, SetupError, UnavailableError
from rdvi.events import TRACE_HEADERS
from workers.http.contract import Problem

RETRY_SOON = {hdrs.RETRY_AFTER: "1"}

_STATUS = {Reason.TOO_LARGE: 413, Reason.PROCESSING_FAILED: 500}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
    "Server": "rdvi",
}

log = structlog.get_logger()


def as_json(body: BaseModel, status: int = 200) -> web.Response:
    return web.json_response(text=body.model_dump_json(), status=status)


def problem_of(error: Exception) -> tuple[int, Problem]:
    match error:
        case RejectedError(reason=reason, detail=detail):
            return _STATUS.get(reason, 400), Problem(reason=reason, detail=detail)
        case web.HTTPRequestEntityTooLarge():
            return 413, Problem(reason=Reason.TOO_LARGE, detail=error.text or "")
        case web.HTTPException():
            status, detail = error.status, error.text or ""
        case web.RequestPayloadError():
            status, detail = 400, "the body does not follow its Content-Encoding or its length"
        case SetupError() | UnavailableError():
            # Its message has our paths and addresses, which are not the client's business.
            log.error("models_unavailable", problem=str(error))
            status, detail = (
                503,
                "a model or a wiki store is out of reach; the server's log has why",
            )
        case _:
            log.error("request_failed", exc_info=error)
            status, detail = 500, "the server's log has the cause"
    return status, Problem(reason=HTTPStatus(status).name.lower(), detail=detail)


@web.middleware
async def failures_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Exception as error:
        status, problem = problem_of(error)
        reply = as_json(problem, status)
        if isinstance(error, web.HTTPException):
            reply.headers.update({k: v for k, v in error.headers.items() if k not in reply.headers})
        if status in (429, 503):
            reply.headers.update(RETRY_SOON)
        return reply


async def finish(request: web.Request, reply: web.StreamResponse) -> None:
    reply.headers.update(_HEADERS)
    for name in TRACE_HEADERS:
        if (value := request.headers.get(name)) and value.isascii():
            reply.headers[name] = value
    if request.method == hdrs.METH_POST:
        meters.RESPONSES.labels(reply.status).inc()
