"""The two topics that we only read, and the four that are ours to create."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import structlog
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka import errors as kafka
from aiokafka.admin import NewTopic

from rdvi.errors import SetupError, UnavailableError
from streams.broker import Admin, Broker, started
from streams.headers import tolerate_bad_header_names

DAY_SECONDS = 86400
MAX_RECORD_BYTES = 2**20

_PARTITIONS_WITHOUT_COMMENTS = 6
_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")

log = structlog.get_logger()


@dataclass(frozen=True)
class Topics:
    group: str
    news: str
    comments: str
    labels: str
    dead_letters: str

    def __post_init__(self) -> None:
        names = [self.news, self.comments, self.labels, self.dead_letters, self.stories, self.retry]
        if len(set(names)) < len(names) or not all(map(_NAME.fullmatch, names)):
            raise SetupError(
                "Topics need distinct names of letters, digits, dots, dashes and underscores, "
                f"but they are {', '.join(map(repr, names))}."
            )

    @property
    def stories(self) -> str:
        return f"{self.group}-stories"

    @property
    def retry(self) -> str:
        return f"{self.group}-retry"


class Retention(NamedTuple):
    """In days. Dead letters and retries hold comments' text, and labels their `meta`."""

    stories: float
    others: float


async def create_own_topics(admin: Admin, topics: Topics, retention: Retention) -> None:
    """Topics that exist are left as they are."""
    # As many workers can share the retries as share the comments.
    wide = len(await admin.partitions(topics.comments)) or _PARTITIONS_WITHOUT_COMMENTS
    for name, partitions, days, policy in (
        (topics.labels, wide, retention.others, "delete"),
        (topics.dead_letters, 1, retention.others, "delete"),
        (topics.retry, wide, retention.others, "delete"),
        (topics.stories, 1, retention.stories, "compact,delete"),
    ):
        if not await admin.partitions(name):
            config = {
                "cleanup.policy": policy,
                "retention.ms": str(round(days * DAY_SECONDS * 1000)),
                "max.message.bytes": str(MAX_RECORD_BYTES),
            }
            await _create(admin, name, partitions, config)


async def _create(admin: Admin, name: str, partitions: int, config: dict[str, str]) -> None:
    # -1 is the cluster's default replication. aiokafka takes it only with empty assignments.
    topic = NewTopic(name, partitions, -1, replica_assignments={}, topic_configs=config)
    ((_, code, message),) = (await admin.create_topics([topic])).topic_errors
    problem = kafka.for_code(code)
    if problem is kafka.NoError:
        log.info("topic_created", topic=name, partitions=partitions, config=config)
    elif problem.retriable:
        raise UnavailableError(f"creating {name}: {message}")
    elif problem is not kafka.TopicAlreadyExistsError:
        flags = " ".join(f"--config {key}={value}" for key, value in config.items())
        raise SetupError(
            f"The topic {name} is missing, and Kafka would not create it ({message}). Create it: "
            f"kafka-topics.sh --create --topic {name} --partitions {partitions} {flags}"
        )


async def skip_old_comments(broker: Broker, admin: Admin, topics: Topics) -> None:
    """Start a new group at the end of the comments.

    Kafka's `latest` policy would also skip the stories, and whatever is written to a new partition
    or between a crash and the first commit.
    """
    partitions = await admin.partitions(topics.comments)
    committed = await admin.list_consumer_group_offsets(topics.group)
    if partitions and committed.keys().isdisjoint(partitions):
        async with started(reader(broker, group_id=topics.group)) as consumer:
            consumer.assign(partitions)
            await consumer.commit(await consumer.end_offsets(partitions))


def reader(broker: Broker, wait_ms: int = 30, **options: object) -> AIOKafkaConsumer:
    """A consumer that sees no aborted record, skips nothing and commits nothing by itself."""
    tolerate_bad_header_names()
    return AIOKafkaConsumer(
        **broker.options,
        isolation_level="read_committed",
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        # A question, or a partition that was left out of it, queues behind a fetch that waits.
        fetch_max_wait_ms=wait_ms,
        **options,
    )


def positions(consumer: AIOKafkaConsumer) -> dict[TopicPartition, int]:
    """aiokafka's `position` would wait for a partition without a leader, and hold up the others."""
    subscription = consumer._subscription.subscription
    states = {each: subscription.assignment.state_value(each) for each in consumer.assignment()}
    return {each: state.position for each, state in states.items() if state.has_valid_position}
