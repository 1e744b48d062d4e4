"""How to reach the Kafka cluster, and what we ask it about topics."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from aiokafka import TopicPartition
from aiokafka import errors as kafka
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.metadata import MetadataRequest

from rdvi.errors import SetupError, UnavailableError

Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]

# What a broker that is down, restarting or refusing raises. A timeout is an OSError.
OUTAGES = (kafka.KafkaError, OSError)

_REQUEST_MS = 15_000


@dataclass(frozen=True)
class KafkaTls:
    """The broker and its host name are always verified: against `ca`, or the system's roots."""

    ca: Path | None = None
    certificate: Path | None = None
    key: Path | None = None
    key_password: str = field(default="", repr=False)

    def context(self) -> ssl.SSLContext:
        if self.key and not self.certificate:
            raise SetupError("A client key for Kafka needs its certificate: see --kafka-cert.")
        try:
            context = ssl.create_default_context(cafile=self.ca)
            if self.certificate:
                context.load_cert_chain(self.certificate, self.key, self.key_password)
        except OSError as error:
            files = ", ".join(str(path) for path in (self.ca, self.certificate, self.key) if path)
            raise SetupError(f"Cannot load Kafka's TLS files ({files}): {error}") from error
        return context


@dataclass(frozen=True)
class Sasl:
    mechanism: Mechanism
    username: str
    password: str = field(repr=False)


@dataclass(frozen=True)
class Broker:
    servers: str
    tls: KafkaTls | None = None
    sasl: Sasl | None = None

    @cached_property
    def _security(self) -> dict[str, Any]:
        protocol = "SSL" if self.tls else "PLAINTEXT"
        options: dict[str, Any] = {
            "security_protocol": f"SASL_{protocol}" if self.sasl else protocol,
            "ssl_context": self.tls and self.tls.context(),
            "request_timeout_ms": _REQUEST_MS,
            "client_id": "rdvi",
        }
        if self.sasl:
            options["sasl_mechanism"] = self.sasl.mechanism
            options["sasl_plain_username"] = self.sasl.username
            options["sasl_plain_password"] = self.sasl.password
        return options

    @property
    def options(self) -> dict[str, Any]:
        """For each of aiokafka's clients."""
        return {"bootstrap_servers": self.servers.replace(" ", "").split(","), **self._security}

    async def check(self) -> None:
        """aiokafka's clients report a wrong password as they do a broker that is down."""
        try:
            hosts = collect_hosts(self.options["bootstrap_servers"])
        except ValueError as error:
            raise SetupError(f"A broker is HOST:PORT, not {self.servers}.") from error
        problems = []
        for host, port, _ in hosts:
            try:
                (await create_conn(host, port, **self._security)).close()
                return
            except (
                ssl.SSLCertVerificationError,
                kafka.SaslAuthenticationFailed,
                kafka.UnsupportedSaslMechanismError,
                kafka.IllegalSaslStateError,
            ) as error:
                raise SetupError(f"Cannot log in to Kafka at {host}:{port}: {error}") from error
            except OUTAGES as error:
                problems.append(f"{host}:{port} ({error!r})")
        raise UnavailableError(
            f"no connection to {', '.join(problems)}; if it is up, check the TLS and SASL settings"
        )


class Admin(AIOKafkaAdminClient):  # type: ignore[misc]
    async def partitions(self, topic: str) -> list[TopicPartition]:
        """Empty if the topic does not exist. aiokafka's own question would create it."""
        reply = await self._send_request(MetadataRequest([topic], allow_auto_topic_creation=False))
        (about,) = reply.to_object()["topics"]
        problem = kafka.for_code(about["error_code"])
        if problem in (kafka.TopicAuthorizationFailedError, kafka.InvalidTopicError):
            raise SetupError(f"Kafka refuses the topic {topic!r}: {problem.message}.")
        if problem not in (kafka.NoError, kafka.UnknownTopicOrPartitionError):
            raise problem(topic)
        return [TopicPartition(topic, each["partition"]) for each in about["partitions"]]


@asynccontextmanager
async def started(client: Any) -> AsyncIterator[Any]:
    """aiokafka's own `async with` leaves a client open when it fails to start."""
    try:
        await client.start()
        yield client
    finally:
        await (client.close() if isinstance(client, Admin) else client.stop())
