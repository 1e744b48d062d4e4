"""`rdvi worker` and `rdvi replay`."""

import asyncio
import signal
from contextlib import AsyncExitStack, suppress
from typing import Annotated, Literal

import orjson
import structlog
from cyclopts import Parameter
from cyclopts.types import Port
from pydantic import TypeAdapter, ValidationError

from rdvi.assembly import HOW_TO_GET_A_WIKI, SHORT_WIKI_WAIT_SECONDS, assemble
from rdvi.errors import Reason, SetupError, explain
from rdvi.events import Comment, News, Time
from rdvi.parsing import Parser
from rdvi.settings import ModelSettings, Positive, Seconds, Switch, TritonSettings, WikiSettings
from streams import replay as replaying
from streams.handlers import Intake
from streams.progress import Progress
from streams.topics import Retention
from streams.worker import Worker
from workers.listening import listening
from workers.logs import configure_logs
from workers.probes import probes
from workers.settings import FieldSettings, KafkaSettings, TopicSettings

log = structlog.get_logger()


async def worker(
    *,
    start: Literal["earliest", "latest"] = "earliest",
    story_wait: Seconds = 30,
    story_days: Positive = 90,
    retention_days: Positive = 7,
    reject_pause: Seconds = 60,
    probe_port: Port | None = None,
    probe_host: str = "127.0.0.1",
    stall_seconds: Positive = 120,
    wikis: WikiSettings = WikiSettings(),
    kafka: KafkaSettings = KafkaSettings(),
    topics: TopicSettings = TopicSettings(),
    fields: FieldSettings = FieldSettings(),
    triton: TritonSettings = TritonSettings(),
    models: ModelSettings = ModelSettings(),
) -> int:
    """Label the comments on a Kafka topic, until SIGTERM or Ctrl-C.

    Parameters
    ----------
    start
        Where a new group starts in the comments. The news is always read from its start.
    story_wait
        Seconds that a comment waits for its story before it is labelled with `no_news`.
    story_days
        How long stories are kept.
    retention_days
        The retention of the label, dead-letter and retry topics, if the worker creates them.
    reject_pause
        Seconds of the first pause when nearly all events are rejected. 0 never pauses.
    probe_port
        Serve `/livez`, `/readyz` and `/metrics` on this port.
    probe_host
        The address on which the probes listen.
    stall_seconds
        How long a worker may make no progress before `/livez` fails.
    """
    configure_logs(json=True)
    running = asyncio.current_task()
    assert running is not None

    def stop() -> None:
        if not running.cancelling():
            log.info("worker_stopping")
            running.cancel()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    progress = Progress(stall_seconds)
    try:
        if not wikis.wiki:
            raise SetupError(f"A worker needs --wiki. {HOW_TO_GET_A_WIKI}")
        parsers = Parser(News, fields.news_field), Parser(Comment, fields.comment_field)
        bundles = models.bundles()
        async with AsyncExitStack() as stack:
            pipeline = assemble(bundles, models, wikis, triton, wiki_wait=SHORT_WIKI_WAIT_SECONDS)
            await stack.enter_async_context(pipeline)
            if probe_port:
                await stack.enter_async_context(
                    listening(probes(progress), probe_host, probe_port, 1)
                )
            with suppress(asyncio.CancelledError):
                await Worker(
                    pipeline,
                    kafka.connection(),
                    topics.topics(),
                    Retention(story_days, retention_days),
                    Intake(*parsers, story_wait, reject_pause),
                    progress,
                    start_at_latest=start == "latest",
                ).run()
    except (SetupError, OSError) as error:
        log.error("worker_failed", problem=str(error))
        return 2
    except Exception as error:
        log.error("worker_failed", exc_info=error)
        return 2
    log.info("worker_stopped")
    return 0


async def replay(
    *,
    reason: Annotated[tuple[Reason, ...], Parameter(name_transform=str.lower)] = (),
    since: str | None = None,
    dry_run: Switch = False,
    kafka: KafkaSettings = KafkaSettings(),
    topics: TopicSettings = TopicSettings(),
) -> None:
    """Feed dead letters to the workers again, and print how many there were of each reason.

    Parameters
    ----------
    reason
        Only letters with this reason. Repeats.
    since
        Only letters written from this time on, such as 2027-01-31T08:00Z.
    dry_run
        Count, and write nothing.
    """
    try:
        start = TypeAdapter(Time).validate_python(since) if since else None
    except ValidationError as error:
        raise SetupError(f"--since is no time ({explain(error)}).") from error
    tally = await replaying.replay(
        kafka.connection(), topics.topics(), reasons=reason, since=start, dry_run=dry_run
    )
    summary = {"dry_run": dry_run, "replayed": tally.replayed, "skipped": tally.skipped}
    print(orjson.dumps(summary, option=orjson.OPT_NON_STR_KEYS).decode())
