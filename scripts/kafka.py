"""One Apache Kafka node on loopback."""

import base64
import logging
import socket
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from confluent_kafka import KafkaException, admin

from rdvi.models.manifest import digest
from scripts.processes import LOOPBACK, Server, fetched, free_port, is_free, require, run

_POM = Path(__file__).with_name("kafka-pom.xml")
# For a quick start on few cores.
_JAVA = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]

# librdkafka complains at length while a broker is down on purpose.
QUIET = logging.getLogger("librdkafka")
QUIET.addHandler(logging.NullHandler())
QUIET.propagate = False


def fetch() -> Path:
    def fill(jars: Path) -> None:
        require("mvn", "maven")
        goal = "dependency:copy-dependencies"
        run("mvn", "-q", "-B", "-f", _POM, goal, f"-DoutputDirectory={jars}")

    require("java", "openjdk-17-jre-headless")
    return fetched(f"kafka-{digest(_POM.read_text())}", fill)


class Kafka(Server):
    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        *,
        listeners: Mapping[str, tuple[str, int]] | None = None,
        settings: Mapping[str, object] | None = None,
        format_flags: Sequence[str] = (),
    ) -> None:
        """`listeners` gives the protocol and port of each further listener by its name."""
        self.port = port or free_port()
        if not is_free(self.port):
            raise RuntimeError(f"Port {self.port} is taken. Is another broker running?")
        self.address = f"{LOOPBACK}:{self.port}"
        controller = free_port()
        every = {
            "CLIENTS": ("PLAINTEXT", self.port),
            "CONTROLLER": ("PLAINTEXT", controller),
            **(listeners or {}),
        }
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{LOOPBACK}:{controller}",
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "CLIENTS",
            "listeners": ",".join(f"{name}://{LOOPBACK}:{at}" for name, (_, at) in every.items()),
            "listener.security.protocol.map": ",".join(f"{n}:{p}" for n, (p, _) in every.items()),
            "log.dirs": folder / "kafka-data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 2**24,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
            **(settings or {}),
        }
        config = folder / "kafka.properties"
        config.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        java = [*_JAVA, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", f"{fetch()}/*"]
        cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        run(
            *java,
            "kafka.tools.StorageTool",
            "format",
            f"--cluster-id={cluster}",
            "-c",
            config,
            *format_flags,
        )
        super().__init__([*java, "kafka.Kafka", config], folder / "kafka.log", self._answers)

    def client_options(self, **more: object) -> dict[str, Any]:
        """For confluent-kafka. Write `group_id` for `group.id`."""
        options = {"bootstrap_servers": self.address, "reconnect_backoff_max_ms": 500, **more}
        return {"logger": QUIET} | {key.replace("_", "."): value for key, value in options.items()}

    @contextmanager
    def admin(self) -> Iterator[admin.AdminClient]:
        yield admin.AdminClient(self.client_options())

    def create_topic(self, name: str, partitions: int = 1, **config: object) -> None:
        settings = {key.replace("_", "."): str(value) for key, value in config.items()}
        with self.admin() as client:
            client.create_topics([admin.NewTopic(name, partitions, config=settings)])[name].result(
                30
            )

    def limit_record_size(self, topic: str, size: int) -> None:
        entry = admin.ConfigEntry(
            "max.message.bytes", str(size), incremental_operation=admin.AlterConfigOpType.SET
        )
        resource = admin.ConfigResource(
            admin.ResourceType.TOPIC, topic, incremental_configs=[entry]
        )
        with self.admin() as client:
            client.incremental_alter_configs([resource])[resource].result(30)

    @contextmanager
    def denying(self, operation: str, name: str, kind: str = "TOPIC") -> Iterator[None]:
        """An access rule that refuses one operation, such as WRITE, on a topic or group."""
        about = (admin.ResourceType[kind], name, admin.ResourcePatternType.LITERAL, "User:*", "*")
        rules = [
            (*about, admin.AclOperation.ALL, admin.AclPermissionType.ALLOW),
            (*about, admin.AclOperation[operation], admin.AclPermissionType.DENY),
        ]
        with self.admin() as client:
            for done in client.create_acls([admin.AclBinding(*rule) for rule in rules]).values():
                done.result(30)
            try:
                yield
            finally:
                for done in client.delete_acls([admin.AclBindingFilter(*rules[1])]).values():
                    done.result(30)

    def _answers(self) -> bool:
        with suppress(OSError, KafkaException), self.admin() as client:
            socket.create_connection((LOOPBACK, self.port)).close()
            return bool(client.list_topics(timeout=2).brokers)
        return False
