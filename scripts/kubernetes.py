"""A real kube-apiserver on loopback, which knows KEDA's kinds. No pod ever runs on it."""

import json
import secrets
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from scripts.processes import LOOPBACK, Server, free_port, http_get, require, run
from scripts.tools import tool

Kubectl = Callable[..., "subprocess.CompletedProcess[str]"]

_KEDA = "github.com/kedacore/keda/v2@v2.17.2"


def _keda_kinds(folder: Path) -> Path:
    require("go", "golang-go")
    module = subprocess.check_output(["go", "mod", "download", "-json", _KEDA], cwd=folder)
    return Path(json.loads(module)["Dir"], "config/crd/bases")


@contextmanager
def api_server(folder: Path) -> Iterator[Kubectl]:
    kinds, token = _keda_kinds(folder), secrets.token_hex()
    clients, peers, port = free_port(), free_port(), free_port()
    (tokens := folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    run("openssl", "genrsa", "-out", key := folder / "accounts.key", 2048)

    def kubectl(*flags: object, text: str | None = None) -> subprocess.CompletedProcess[str]:
        command = [
            tool("kubectl"),
            "--kubeconfig=/dev/null",
            f"--cache-dir={folder / 'cache'}",
            f"--server=https://{LOOPBACK}:{port}",
            f"--certificate-authority={folder / 'apiserver.crt'}",
            "--tls-server-name=kubernetes",
            f"--token={token}",
            *flags,
        ]
        return subprocess.run(list(map(str, command)), input=text, capture_output=True, text=True)

    etcd = [
        tool("etcd"),
        f"--data-dir={folder / 'etcd'}",
        f"--listen-client-urls=http://{LOOPBACK}:{clients}",
        f"--advertise-client-urls=http://{LOOPBACK}:{clients}",
        f"--listen-peer-urls=http://{LOOPBACK}:{peers}",
    ]
    server = [
        tool("kube-apiserver"),
        f"--etcd-servers=http://{LOOPBACK}:{clients}",
        f"--bind-address={LOOPBACK}",
        f"--advertise-address={LOOPBACK}",
        f"--secure-port={port}",
        f"--cert-dir={folder}",
        f"--token-auth-file={tokens}",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--service-account-issuer=rdvi",
        "--service-cluster-ip-range=10.96.0.0/24",
        "--endpoint-reconciler-type=none",
    ]
    with (
        Server(etcd, folder / "etcd.log", lambda: http_get(clients, "/health")[0] == 200),
        Server(server, folder / "api.log", lambda: not kubectl("get", "--raw=/readyz").returncode),
    ):
        kubectl("create", "--filename", kinds).check_returncode()
        kubectl("wait", "--for=condition=Established", "crd", "--all").check_returncode()
        yield kubectl
