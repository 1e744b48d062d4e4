"""What RDVI measures about itself, for Prometheus. docs/operations.md says what each is for."""

from contextlib import AbstractContextManager
from typing import Literal, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from rdvi.errors import Reason
from rdvi.events import Degradation, Label

Stage = Literal["language", "entities", "search", "shortlist", "ranker", "detector", "publish"]
Cache = Literal["names", "pages", "postings", "vectors", "live_wiki"]

# Not the default one, which belongs to whatever program uses the library.
REGISTRY = CollectorRegistry()
_SECONDS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 3600)


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(name, meaning, labels, namespace="rdvi", registry=REGISTRY)


def _histogram(name: str, meaning: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
    return Histogram(name, meaning, labels, "rdvi", registry=REGISTRY, buckets=buckets)


LAG = Gauge("rdvi_lag_records", "Records not yet committed.", ["topic"], registry=REGISTRY)
READY = Gauge("rdvi_ready", "1 while /readyz passes.", registry=REGISTRY)
BATCH_SIZE = _histogram("batch_size", "Comments in a batch.", tuple(2**n for n in range(10)))
_LATENCY = _histogram("latency_seconds", "From a comment's arrival to its label's.", _SECONDS)
DEAD_LETTERS = _counter("dead_letters", "Events that got no label.", "reason")
RESPONSES = _counter("http_responses", "Replies to requests for labels.", "status")
_STAGE_SECONDS = _histogram("stage_seconds", "A batch's time in a stage.", _SECONDS, "stage")
_LOOKUPS = _counter("cache_lookups", "Questions to a cache.", "cache")
_MISSES = _counter("cache_misses", "Questions that a cache could not answer.", "cache")
_LABELS = _counter("labels", "Labels delivered.", "lang", "model", "ironic")
_DEGRADED = _counter("degraded_labels", "Labels made without something.", "kind")
_PROBABILITY = _histogram("probability", "Of irony.", tuple(n / 10 for n in range(1, 11)), "lang")

# Prometheus sees no increase in a counter that first appears at 1.
for _reason in Reason:
    DEAD_LETTERS.labels(_reason)
for _kind in Degradation:
    _DEGRADED.labels(_kind)
LOOKUPS = {name: _LOOKUPS.labels(name) for name in get_args(Cache)}
MISSES = {name: _MISSES.labels(name) for name in get_args(Cache)}


def timed(stage: Stage) -> AbstractContextManager[object]:
    return _STAGE_SECONDS.labels(stage).time()


def count_label(label: Label, seconds: float | None) -> None:
    """`seconds` is how long ago its comment came, if that is known."""
    if seconds is not None:
        _LATENCY.observe(max(seconds, 0))
    _LABELS.labels(label.lang, label.model, "true" if label.ironic else "false").inc()
    _PROBABILITY.labels(label.lang).observe(label.probability)
    for kind in label.degraded:
        _DEGRADED.labels(kind).inc()
