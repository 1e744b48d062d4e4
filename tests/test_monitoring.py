"""Metrics, traces, alerts and the dashboard, against a real worker, Triton and Prometheus."""

import json
import re
from urllib.parse import urlencode

import yaml

from scripts.processes import LOOPBACK, ROOT, Server, free_port, http_get, require, run
from scripts.worker import example_events
from tests.conftest import needing_packages
from tests.stream import comments, eventually

MONITORING = ROOT / "deploy/monitoring"
RULES = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"][0]["rules"]
TRACE = ("traceparent", b"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")


def test_each_alert_has_a_test_that_passes_and_an_entry_in_the_runbook():
    with needing_packages():
        require("promtool", "prometheus")
    run("promtool", "test", "rules", MONITORING / "alerts.test.yaml")
    alerts = {rule["alert"] for rule in RULES if "alert" in rule}
    tested = re.findall(r"alertname: (\w+)\n", (MONITORING / "alerts.test.yaml").read_text())
    assert set(tested) == alerts
    assert set(re.findall(r"## (Rdvi\w+)", (ROOT / "docs/runbook.md").read_text())) == alerts


def test_trace_headers_reach_labels_and_dead_letters_and_other_headers_do_not(stream):
    stream.create_inputs()
    headers = [TRACE, ("authorization", b"secret"), ("baggage", b"user=1"), ("b3", b"x" * 5000)]
    waits = comments(1, first=1, news_id="late")
    stream.send(stream.comments, [*comments(1), *waits, b"junk"], headers=headers)
    worker = stream.worker("--story-wait", 1)
    stream.labelled(2)
    results = [*stream.messages(stream.labels), *stream.messages(stream.dead)]
    assert [message.headers() for message in results] == [[TRACE]] * 3
    assert worker.total("rdvi_labels_total") == worker.total("rdvi_latency_seconds_count") == 2
    assert worker.total("rdvi_degraded_labels_total", kind="no_news") == 1
    assert worker.total("rdvi_dead_letters_total", reason="invalid_json") == 1


def test_a_worker_that_cannot_publish_shows_its_lag_and_counts_no_label(stream, kafka):
    stream.create_inputs()
    worker = stream.worker()
    with kafka.denying("WRITE", stream.labels):
        stream.send(stream.comments, comments(7))
        eventually(lambda: worker.total("rdvi_lag_records", topic=stream.comments) == 7)
        eventually(lambda: worker.total("rdvi_ready") == 0)
        assert worker.total("rdvi_labels_total") == 0
    eventually(lambda: worker.total("rdvi_labels_total") == 7)


def test_every_query_finds_its_metrics_on_a_real_prometheus(stream, triton, tmp_path):
    with needing_packages():
        require("prometheus", "prometheus")
    stream.create_inputs()
    stream.send(stream.news, example_events("news"))
    worker, port = stream.worker(), free_port()
    targets = [f"{LOOPBACK}:{each}" for each in (worker.probe_port, triton.metrics_port)]
    job = {"job_name": "rdvi", "scrape_interval": "1s", "static_configs": [{"targets": targets}]}
    (config := tmp_path / "prometheus.yaml").write_text(yaml.dump({"scrape_configs": [job]}))
    command = [
        *("prometheus", f"--config.file={config}", f"--storage.tsdb.path={tmp_path / 'data'}"),
        f"--web.listen-address={LOOPBACK}:{port}",
    ]

    def answer(query):
        status, body = http_get(port, f"/api/v1/query?{urlencode({'query': query})}")
        assert status == 200, body
        return json.loads(body)["data"]["result"]

    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [t["expr"].replace("$__rate_interval", "1m") for p in panels for t in p["targets"]]
    *_, scaling = yaml.safe_load_all((ROOT / "deploy/k8s/base/scaling.yaml").read_text())
    queries.append(scaling["spec"]["triggers"][0]["metadata"]["query"])
    queries += set(re.findall(r"\b(?:rdvi|nv)_\w+(?![\w:])", str([each["expr"] for each in RULES])))
    with Server(command, tmp_path / "prometheus.log", lambda: http_get(port, "/-/ready")[0] == 200):
        stream.send(stream.comments, example_events("comments"))
        for query in queries:
            eventually(lambda query=query: answer(query))
