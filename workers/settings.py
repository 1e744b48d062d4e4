"""The settings that commands share. Each is a flag, and a variable such as `RDVI_WIKI`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter
from cyclopts.validators import Number

from rdvi.errors import SetupError
from rdvi.models.bundle import Bundle, open_bundles
from rdvi.models.manifest import RankingMethod

if TYPE_CHECKING:
    from streams.broker import Broker
    from streams.topics import Topics

_POSITIVE = Parameter(validator=Number(gt=0))
Positive = Annotated[float, _POSITIVE]
Count = Annotated[int, _POSITIVE]
Seconds = Annotated[float, Parameter(validator=Number(gte=0))]
Switch = Annotated[bool, Parameter(negative=())]


@Parameter(name="*", group="Models")
@dataclass(frozen=True, kw_only=True)
class EngineSettings:
    model: tuple[Path, ...] = ()
    """A bundle to use in place of the shipped one of its language. Repeats."""
    device: str = "auto"
    """Where models run in this process: `auto`, `cpu`, or a GPU such as `cuda:0`."""
    memory_mb: Count = 512
    """The detector's memory for headlines and segments that it has already read."""


@dataclass(frozen=True, kw_only=True)
class ModelSettings(EngineSettings):
    lang: tuple[str, ...] = ()
    """Serve only this language. Repeats. By default each language loads when it is first needed."""

    def bundles(self) -> dict[str, Bundle]:
        return open_bundles(self.model, self.lang)


@Parameter(name="*", group="Triton")
@dataclass(frozen=True, kw_only=True)
class TritonSettings:
    triton: str | None = None
    """HOST:PORT of Triton's gRPC service. Without it the models run in this process."""
    triton_tls: Switch = False
    """Use TLS, as any of the next three settings also does."""
    triton_ca: Path | None = None
    """The authority that signed Triton's certificate."""
    triton_cert: Path | None = None
    """A client certificate, for mutual TLS."""
    triton_key: Path | None = None
    """That certificate's key."""


@Parameter(name="*", group="Knowledge")
@dataclass(frozen=True, kw_only=True)
class WikiSettings:
    wiki: tuple[str, ...] = ()
    """A store, a MediaWiki's URL, or `off`. Repeats, and earlier ones win."""
    wiki_contact: str | None = None
    """Your email address or website, which Wikipedia requires."""
    wiki_search: Switch = False
    """Let a live wiki see a comment's words as a search query. Otherwise it sees only names."""
    wiki_wait: Seconds | None = None
    """Seconds that labelling may wait for a live wiki: 3 in a worker, otherwise 60."""
    wiki_rate: Positive | None = None
    """Requests a minute to a live wiki, from all replicas. For Wikipedia it is 180."""
    replicas: Count = 1
    """How many processes share that rate."""
    own_pages: Path | None = None
    """Your own pages, as JSON Lines or CSV. They win over any wiki's, and edits apply at once."""
    ranking: RankingMethod | None = None
    """How sentences are ranked. This and the next three default to what the bundle says."""
    top_k: Annotated[int, Parameter(validator=Number(gte=1, lte=10))] | None = None
    """How many segments the model reads."""
    window: Annotated[int, Parameter(validator=Number(gte=1, lte=15))] | None = None
    """How many sentences make a segment."""
    min_overlap: Annotated[float, Parameter(validator=Number(gte=0))] | None = None
    """How much a sentence must share with a comment. Lower gives more evidence, and more noise."""

    def retrieval(self) -> dict[str, object]:
        names = ("ranking", "top_k", "window", "min_overlap")
        return {name: value for name in names if (value := getattr(self, name)) is not None}


@Parameter(name="*", group="Input")
@dataclass(frozen=True, kw_only=True)
class FieldSettings:
    comment_field: tuple[str, ...] = ()
    """Where a comment's field is in your events, as in `text=body.content`. Repeats."""
    news_field: tuple[str, ...] = ()
    """The same for a story, as in `title=headline`."""


@Parameter(name="*", group="Topics")
@dataclass(frozen=True, kw_only=True)
class TopicSettings:
    group: str = "rdvi"
    """The consumer group. Its own topics are GROUP-stories and GROUP-retry."""
    news_topic: str = "news"
    comments_topic: str = "comments"
    labels_topic: str = "irony-labels"
    dead_letters_topic: str = "irony-dead-letters"

    def topics(self) -> "Topics":
        from streams.topics import Topics

        return Topics(
            self.group,
            self.news_topic,
            self.comments_topic,
            self.labels_topic,
            self.dead_letters_topic,
        )


@Parameter(name="*", group="Kafka")
@dataclass(frozen=True, kw_only=True, repr=False)
class KafkaSettings:
    broker: str = "127.0.0.1:9092"
    """HOST:PORT, or several with commas."""
    kafka_tls: bool | None = None
    """Use TLS. Any setting below turns it on, unless you turn it off here."""
    kafka_ca: Path | None = None
    """The authority that signed the brokers' certificates."""
    kafka_cert: Path | None = None
    """A client certificate, for mutual TLS."""
    kafka_key: Path | None = None
    """That certificate's key."""
    kafka_key_password_file: Path | None = None
    """A file that holds the key's password."""
    kafka_sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    """How to log in."""
    kafka_username: str | None = None
    kafka_password: str | None = None
    """Other users can see a flag, so prefer the variable or a file."""
    kafka_password_file: Path | None = None

    def connection(self) -> "Broker":
        from streams.broker import Broker, KafkaTls, Sasl

        password = read_secret(self.kafka_password_file) or self.kafka_password
        sasl = None
        if self.kafka_sasl and self.kafka_username and password:
            sasl = Sasl(self.kafka_sasl, self.kafka_username, password)
        elif self.kafka_sasl or self.kafka_username or password:
            raise SetupError("SASL needs --kafka-sasl, --kafka-username and a password, all three.")
        files = (self.kafka_ca, self.kafka_cert, self.kafka_key)
        tls = any((*files, sasl)) if self.kafka_tls is None else self.kafka_tls
        key_password = read_secret(self.kafka_key_password_file)
        return Broker(self.broker, KafkaTls(*files, key_password) if tls else None, sasl)


def read_secret(file: Path | None) -> str:
    try:
        return file.read_text(encoding="utf-8-sig").rstrip("\r\n") if file else ""
    except OSError as error:
        raise SetupError(f"Cannot read a secret: {error}") from error
    except UnicodeDecodeError:
        raise SetupError(f"The secret in {file} is not UTF-8.") from None
