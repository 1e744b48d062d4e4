"""Liveness and readiness over HTTP. They share the worker's event loop, so a blocked loop fails."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler

from streams.progress import Progress


@asynccontextmanager
async def serving_probes(progress: Progress, host: str, port: int) -> AsyncIterator[None]:
    app = web.Application()
    app.router.add_get("/livez", _probe(progress.stalls))
    app.router.add_get("/readyz", _probe(lambda: progress.stalls() + progress.waits()))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
        yield
    finally:
        await runner.cleanup()


def _probe(problems: Callable[[], list[str]]) -> Handler:
    async def answer(_: web.Request) -> web.Response:
        found = problems()
        return web.json_response({"ok": not found, "problems": found}, status=503 if found else 200)

    return answer
