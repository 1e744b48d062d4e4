"""What the worker's port and the HTTP server share."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, ProcessCollector, generate_latest

from rdvi import meters

ProcessCollector(registry=meters.REGISTRY)


@asynccontextmanager
async def listening(
    app: web.Application, host: str, port: int, drain_seconds: float
) -> AsyncIterator[int]:
    """Gives the port, which the system chooses if it is 0."""
    runner = web.AppRunner(
        app, access_log=None, shutdown_timeout=drain_seconds, handler_cancellation=True
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, backlog=1024).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


async def metrics(_: web.Request) -> web.Response:
    headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
    return web.Response(body=generate_latest(meters.REGISTRY), headers=headers)
