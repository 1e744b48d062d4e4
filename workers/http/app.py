"""The server's routes."""

from functools import partial
from pathlib import Path

from aiohttp import web

from rdvi.batching import Batcher
from rdvi.lists import ListReader
from workers.http import access, replies
from workers.http.api import Api
from workers.http.contract import openapi
from workers.http.uploads import Uploads
from workers.listening import metrics

_PAGE = Path(__file__).parent / "page"
_FILES = {
    "/": "index.html",
    "/page.css": "page.css",
    "/page.js": "page.js",
    "/icon.svg": "icon.svg",
}


def application(
    batcher: Batcher, reader: ListReader, token: str, max_queue: int
) -> web.Application:
    api = Api(batcher, reader, max_queue)
    public = [
        *(web.get(path, partial(_file, name)) for path, name in _FILES.items()),
        web.get("/openapi.json", partial(_json, openapi())),
        # It listens only once the models have answered.
        *(web.get(path, partial(_json, {"ok": True})) for path in ("/livez", "/readyz")),
    ]
    guard = access.guard(token, frozenset(route.path for route in public))
    app = web.Application(middlewares=[replies.failures_as_json, guard])
    app.on_response_prepare.append(replies.finish)
    app.add_routes(public)
    app.router.add_post("/v1/label", api.one)
    app.router.add_post("/v1/labels", api.many)
    app.router.add_post("/upload", Uploads(batcher, reader).label)
    app.router.add_get("/metrics", metrics)
    return app


async def _file(name: str, _: web.Request) -> web.StreamResponse:
    return web.FileResponse(_PAGE / name)


async def _json(body: object, _: web.Request) -> web.StreamResponse:
    return web.json_response(body)
