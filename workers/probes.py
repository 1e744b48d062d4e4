"""Probes and metrics over HTTP. They share the worker's event loop, so a blocked loop fails."""

from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler

from rdvi import meters
from streams.progress import Progress
from workers.listening import metrics


def probes(progress: Progress) -> web.Application:
    def unready() -> list[str]:
        return progress.stalls() + progress.waits()

    meters.READY.set_function(lambda: not unready())
    app = web.Application()
    app.router.add_get("/livez", _probe(progress.stalls))
    app.router.add_get("/readyz", _probe(unready))
    app.router.add_get("/metrics", metrics)
    return app


def _probe(problems: Callable[[], list[str]]) -> Handler:
    async def answer(_: web.Request) -> web.Response:
        found = problems()
        return web.json_response({"ok": not found, "problems": found}, status=503 if found else 200)

    return answer
