"""Images and manifests. No container runs here, so each is checked as far as it goes without."""

import json
import os
import re
import subprocess
import sys
from importlib.metadata import version

import pytest
import yaml

from scripts.kubernetes import api_server
from scripts.processes import ROOT, require, run
from scripts.tools import tool
from scripts.triton import Triton
from scripts.worker import EXAMPLES
from streams.delivery import DRAIN_SECONDS
from tests.conftest import needing_packages
from tests.test_cli import parsed, rdvi
from workers.cli import app

K8S, IMAGE = ROOT / "deploy/k8s", ROOT / "deploy/image"
STRICTLY = ("apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-")


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    with needing_packages(), api_server(tmp_path_factory.mktemp("kubernetes")) as ask:
        ask("apply", "-f", K8S / "base/namespace.yaml").check_returncode()
        yield ask


def built(folder):
    with needing_packages():
        return subprocess.check_output([tool("kustomize"), "build", folder], text=True)


@pytest.mark.parametrize("folder", [K8S, K8S / "cpu"])
def test_a_real_api_server_accepts_the_manifests_at_the_restricted_level(kubectl, folder):
    manifests = built(folder)
    done = kubectl(*STRICTLY, text=manifests)
    assert done.returncode == 0, done.stderr
    assert ("nvidia.com/gpu" in manifests) == (folder == K8S)
    for each in yaml.safe_load_all(manifests):
        if pod := each.get("spec", {}).get("template", {}).get("spec"):
            assert pod.get("terminationGracePeriodSeconds", 30) > 2 * DRAIN_SECONDS
            (container,) = pod["containers"]
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert container["resources"]["limits"]["memory"]
            assert container["image"].endswith(f":{version('rdvi')}")


def test_the_overlay_in_the_manual_is_accepted(kubectl, tmp_path):
    (overlay,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.S)
    (tmp_path / "kustomization.yaml").write_text(
        overlay.replace("../rdvi", os.path.relpath(ROOT, tmp_path))
    )
    done = kubectl(*STRICTLY, text=(manifests := built(tmp_path)))
    assert done.returncode == 0, done.stderr
    assert "triggerauthentication" in done.stdout
    assert "image: rdvi-" not in manifests


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("runAsNonRoot: true", "runAsNonRoot: false"), ("minReplicaCount", "minReplicas")],
)
def test_the_api_server_refuses_an_unsafe_pod_and_an_unknown_field(kubectl, right, wrong):
    assert kubectl(*STRICTLY, text=built(K8S).replace(right, wrong)).returncode


def test_every_variable_that_is_deployed_is_a_setting_of_the_worker():
    files = built(K8S) + (ROOT / "compose.yaml").read_text()
    flags = {name for each in app["worker"].assemble_argument_collection() for name in each.names}
    used = set(re.findall(r"RDVI_(\w+)", files))
    assert used and {f"--{name.lower().replace('_', '-')}" for name in used} <= flags


def test_the_container_files_pass_their_linters():
    with needing_packages():
        require("npx", "npm")
        run(tool("shellcheck"), *IMAGE.glob("*.sh"), ROOT / ".ci/run")
        run(tool("docker-compose"), "--file", ROOT / "compose.yaml", "config", "--quiet")
    linter = ["npx", "--yes", "dockerfile-utils@0.16.3", "lint", "--json", ROOT / "Dockerfile"]
    assert json.loads(subprocess.check_output(linter)) == []


@pytest.mark.timeout(600)
def test_the_images_steps_give_a_worker_and_a_triton_that_need_no_download(tmp_path):
    env = os.environ | {"PYTHON": sys.executable, "PIP_COMPILE": "0"}
    run(IMAGE / "install-worker.sh", ROOT, tmp_path / "rdvi", env=env)
    env["PATH"] = f"{tmp_path / 'rdvi/bin'}{os.pathsep}{env['PATH']}"
    run(IMAGE / "prepare-models.sh", IMAGE / "bundles", tmp_path / "models", env=env)
    offline = {
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": str(tmp_path / "empty"),
        "RDVI_CACHE": str(tmp_path / "models/cache"),
    }
    installed = {"program": [tmp_path / "rdvi/bin/rdvi"], "env": offline, "cwd": tmp_path}
    (tmp_path / "in.jsonl").write_bytes(
        b"".join(path.read_bytes() for path in EXAMPLES.rglob("comments.jsonl"))
    )
    alone = rdvi("label", "in.jsonl", "--model", "models/bundles", **installed)
    assert alone.returncode == 0, alone.stderr
    assert {label["lang"] for label in parsed(alone.stdout)} == {"zh", "en"}
    assert b"the `train` extra" in rdvi("train", "ranker", "x", "--out", "y", **installed).stderr
    assert list(tmp_path.glob("rdvi/lib/*/site-packages/workers/http/page/index.html"))

    entrypoint = re.search(r"ENTRYPOINT (\[.*?])", (ROOT / "Dockerfile").read_text(), re.S)[1]
    flags = [each for each in json.loads(entrypoint.replace("\\", "")) if "/opt/" not in each]
    with Triton(tmp_path, *flags, env=offline, repository=tmp_path / "models/repository") as triton:
        remote = rdvi("label", "in.jsonl", "--triton", triton.address, **installed)
    theirs, ours = ([label["model"] for label in parsed(each.stdout)] for each in (remote, alone))
    assert theirs == ours
