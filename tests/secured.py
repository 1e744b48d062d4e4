"""Certificates and passwords, and the broker's listeners that ask for them."""

import secrets

import trustme
from cryptography.hazmat.primitives import serialization

from scripts.processes import LOOPBACK, free_port

SCRAM = ("SCRAM-SHA-256", "SCRAM-SHA-512")


class Secrets:
    def __init__(self, folder):
        def write(name, content):
            (folder / name).write_bytes(content)
            return folder / name

        authority = trustme.CA()
        self.ca = write("ca.pem", authority.cert_pem.bytes())
        self.other_ca = write("other-ca.pem", trustme.CA().cert_pem.bytes())
        self.password = secrets.token_hex(8)
        self.password_file = write("password", f"{self.password}\r\n".encode())
        server, client = authority.issue_cert(LOOPBACK), authority.issue_cert("worker.test")
        self.server_cert = write("server.pem", server.cert_chain_pems[0].bytes())
        self.server_key = write("server.key", _pkcs8(server))
        self.client_cert = write("client.pem", client.cert_chain_pems[0].bytes())
        self.client_key = write("client.key", _pkcs8(client))
        self.locked_client_key = write("locked.key", _pkcs8(client, self.password))
        keystore = write("keystore.pem", _pkcs8(server) + self.server_cert.read_bytes())

        protocols = {"TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_SSL", "BARE": "SASL_PLAINTEXT"}
        listeners = {name: (protocol, free_port()) for name, protocol in protocols.items()}
        self.addresses = {name: f"{LOOPBACK}:{port}" for name, (_, port) in listeners.items()}
        module = "org.apache.kafka.common.security"
        logins = {
            "plain": f'{module}.plain.PlainLoginModule required user_rdvi="{self.password}";',
            **{name.lower(): f"{module}.scram.ScramLoginModule required;" for name in SCRAM},
        }
        self.broker = {
            "listeners": listeners,
            "settings": {
                # Some tests write records with old timestamps.
                "log.initial.task.delay.ms": 3_600_000,
                "ssl.keystore.type": "PEM",
                "ssl.keystore.location": keystore,
                "ssl.truststore.type": "PEM",
                "ssl.truststore.location": self.ca,
                "listener.name.mutual.ssl.client.auth": "required",
                "sasl.enabled.mechanisms": ",".join(logins).upper(),
                **{
                    f"listener.name.{listener}.{mechanism}.sasl.jaas.config": login
                    for listener in ("login", "bare")
                    for mechanism, login in logins.items()
                },
            },
            "format_flags": [
                f"--add-scram={name}=[name=rdvi,password={self.password}]" for name in SCRAM
            ],
        }


def _pkcs8(leaf, password=None):
    key = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), None)
    lock = (
        serialization.BestAvailableEncryption(password.encode())
        if password
        else serialization.NoEncryption()
    )
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock)
