"""Each way of logging in, on the real broker."""

import pytest

from rdvi.errors import SetupError, UnavailableError
from tests.stream import comments
from workers.settings import KafkaSettings


@pytest.mark.parametrize("way", ["TLS", "MUTUAL", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_a_worker_labels_over_a_secured_listener(stream, secrets, way):
    listener = way if way in secrets.addresses else "LOGIN"
    stream.env |= {"RDVI_BROKER": secrets.addresses[listener], "RDVI_KAFKA_CA": str(secrets.ca)}
    flags = {
        "TLS": [],
        "MUTUAL": [
            *("--kafka-cert", secrets.client_cert, "--kafka-key", secrets.locked_client_key),
            *("--kafka-key-password-file", secrets.password_file),
        ],
        "LOGIN": [
            *("--kafka-sasl", way, "--kafka-username", "rdvi"),
            *("--kafka-password-file", secrets.password_file),
        ],
    }
    stream.create_inputs()
    stream.send(stream.news, [{"id": 1, "title": "美国上调关税"}])
    stream.send(stream.comments, comments(1, news_id=1))
    worker = stream.worker(*flags[listener])
    assert stream.labelled(1)["0"]["entities"] == ["美国"]
    assert secrets.password not in worker.log.read_text()


async def check(address, **settings):
    await KafkaSettings(broker=address, **settings).connection().check()


async def test_a_broker_that_cannot_be_verified_is_refused(kafka, secrets):
    address = secrets.addresses["TLS"]
    for settings in ({"kafka_tls": True}, {"kafka_ca": secrets.other_ca}):
        with pytest.raises(SetupError, match="CERTIFICATE_VERIFY_FAILED"):
            await check(address, **settings)
    with pytest.raises(SetupError, match="Hostname mismatch"):
        await check(address.replace("127.0.0.1", "localhost"), kafka_ca=secrets.ca)
    with pytest.raises(UnavailableError, match="check the TLS and SASL settings"):
        await check(secrets.addresses["MUTUAL"], kafka_ca=secrets.ca)


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
async def test_a_wrong_password_is_an_error_that_does_not_repeat_it(kafka, secrets, mechanism):
    login = {"kafka_sasl": mechanism, "kafka_username": "rdvi", "kafka_password": "not-this"}
    with pytest.raises(SetupError, match="Cannot log in") as caught:
        await check(secrets.addresses["LOGIN"], kafka_ca=secrets.ca, **login)
    assert "not-this" not in str(caught.value)


async def test_a_password_travels_unencrypted_only_when_told_to(kafka, secrets):
    login = {"kafka_sasl": "PLAIN", "kafka_username": "rdvi", "kafka_password": secrets.password}
    with pytest.raises(UnavailableError):
        await check(secrets.addresses["BARE"], **login)
    await check(secrets.addresses["BARE"], kafka_tls=False, **login)
