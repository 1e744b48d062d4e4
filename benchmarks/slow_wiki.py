"""Throughput when the live wiki behind a store is slow, hangs or is down, beside a store alone."""

import os
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

import cyclopts
import orjson

from benchmarks.feeds import DATA, deal
from benchmarks.labelling import sample_store, time_labelling
from rdvi.assembly import SHORT_WIKI_WAIT_SECONDS
from rdvi.events import Degradation
from rdvi.settings import WikiSettings
from scripts.processes import LOOPBACK, free_port


class _Slow(BaseHTTPRequestHandler):
    """An empty wiki that takes as many seconds as the first part of its path says."""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(float(self.path.split("/")[1]))
        with suppress(ConnectionError):  # The run may be over.
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"query": {"general": {"lang": "zh"}}}')

    def log_message(self, *_: object) -> None:
        pass


def measure(*, data: Path = DATA, comments: int = 6000) -> None:
    """It waits for the wiki as long as a worker does."""
    store = str(sample_store(data))
    with TemporaryDirectory() as scratch, ThreadingHTTPServer((LOOPBACK, 0), _Slow) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        # The runs share the prepared models, and start with no answers from these addresses.
        slow = f"http://{LOOPBACK}:{server.server_port}/{{}}/{os.urandom(4).hex()}"
        feed = deal(data, "zh", comments, 100, 0, Path(scratch))
        normal, _ = time_labelling(feed, WikiSettings(wiki=(store,)))
        for name, url in {
            "slow": slow.format(2),
            "hanging": slow.format(3600),
            "down": f"http://{LOOPBACK}:{free_port()}",
        }.items():
            wikis = WikiSettings(wiki=(store, url), wiki_wait=SHORT_WIKI_WAIT_SECONDS)
            seconds, labels = time_labelling(feed, wikis)
            flagged = sum(Degradation.WIKI_UNAVAILABLE in label.degraded for label in labels)
            result = {"wiki": name, "of_normal": round(normal / seconds, 2), "flagged": flagged}
            print(orjson.dumps(result).decode(), flush=True)


if __name__ == "__main__":
    cyclopts.run(measure)
