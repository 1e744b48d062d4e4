"""`rdvi serve`."""

import asyncio
import signal
from contextlib import aclosing
from pathlib import Path

import structlog
from cyclopts.types import Port
from yarl import URL

from rdvi import meters
from rdvi.assembly import SHORT_WIKI_WAIT_SECONDS, assemble, warn_without_wiki
from rdvi.batching import Batcher
from rdvi.errors import SetupError
from rdvi.lists import ListReader
from rdvi.settings import Count, ModelSettings, TritonSettings, WikiSettings
from workers.http.access import check_exposure
from workers.http.app import application
from workers.listening import listening
from workers.settings import FieldSettings, read_secret

_DRAIN_SECONDS = 20

log = structlog.get_logger()


async def serve(
    *,
    host: str = "127.0.0.1",
    port: Port = 8080,
    token: str | None = None,
    token_file: Path | None = None,
    max_queue: Count = 2000,
    wikis: WikiSettings = WikiSettings(),
    fields: FieldSettings = FieldSettings(),
    models: ModelSettings = ModelSettings(),
    triton: TritonSettings = TritonSettings(),
) -> None:
    """Label comments over HTTP and on a web page, until SIGTERM or Ctrl-C.

    Parameters
    ----------
    host
        Any address but loopback needs a token.
    token
        What clients send as a bearer token. Other users can see a flag, so prefer the variable.
    token_file
        A file that holds the token.
    max_queue
        How many comments may wait. Past that, a request gets 429.
    """
    secret = read_secret(token_file) or token or ""
    if token_file and not secret:
        raise SetupError(f"{token_file} holds no token.")
    check_exposure(host, secret)
    reader = ListReader(fields.comment_field, fields.news_field)
    warn_without_wiki(wikis)
    pipeline = assemble(models.bundles(), models, wikis, triton, wiki_wait=SHORT_WIKI_WAIT_SECONDS)
    async with pipeline, aclosing(Batcher(pipeline.label)) as batcher:
        await pipeline.warm_up()
        meters.READY.set(1)
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        app = application(batcher, reader, secret, max_queue)
        async with listening(app, host, port, _DRAIN_SECONDS) as bound:
            log.info("serving", url=str(URL.build(scheme="http", host=host, port=bound)))
            await stop.wait()
