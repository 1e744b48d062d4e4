"""The settings that commands share, beside those of the pipeline."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cyclopts import Parameter

from rdvi.errors import SetupError

if TYPE_CHECKING:
    from streams.broker import Broker
    from streams.topics import Topics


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
    """Stories, which workers only read."""
    comments_topic: str = "comments"
    """Comments, which workers only read."""
    labels_topic: str = "irony-labels"
    """Labels, by comment id."""
    dead_letters_topic: str = "irony-dead-letters"
    """Rejected events, with their text."""

    def topics(self) -> Topics:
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
    """How to log in: PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512."""
    kafka_username: str | None = None
    """For SASL."""
    kafka_password: str | None = None
    """Other users can see a flag, so prefer the variable or a file."""
    kafka_password_file: Path | None = None
    """A file that holds the password."""

    def connection(self) -> Broker:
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
