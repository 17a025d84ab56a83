"""Prometheus metrics. No label comes from a pod, so the rules bound the number of series."""

import math
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import accumulate

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from webhook.placement.decide import Decision
from webhook.server.state import State

_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.01, 0.05, 0.25, 1, 2, math.inf)


class Metrics(Collector):
    """Counts in plain numbers. The library's own take locks, which one gevent worker can skip."""

    def __init__(self, state: State) -> None:
        self._state = state
        # The error series starts at zero, or an alert on its increase would miss the first one.
        self._decisions: Counter[tuple[str, str]] = Counter({("", "error"): 0})
        self._counted_rules = state.rules.rules
        self._reviews, self._seconds = [0] * len(_BUCKETS), 0.0
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def record(self, decision: Decision, seconds: float) -> None:
        self._reviews[bisect_left(_BUCKETS, seconds)] += 1
        self._seconds += seconds
        if self._counted_rules is not self._state.rules.rules:
            self._forget_removed_rules()
        for rule in decision.rules or [""]:
            self._decisions[rule, decision.outcome] += 1
        for rule in decision.audited:
            self._decisions[rule, "audited"] += 1

    def _forget_removed_rules(self) -> None:
        self._counted_rules = self._state.rules.rules
        names = {"", *(rule.name for rule in self._counted_rules or ())}
        self._decisions = Counter({k: n for k, n in self._decisions.items() if k[0] in names})

    def collect(self) -> Iterator[Metric]:
        state = self._state
        decisions = CounterMetricFamily(
            "jobpack_decisions", "Pods by matching rule and outcome.", labels=["rule", "outcome"]
        )
        for labels, count in self._decisions.items():
            decisions.add_metric(labels, count)
        yield decisions
        yield HistogramMetricFamily(
            "jobpack_review_duration_seconds",
            "Time taken to read and decide a pod's review.",
            list(zip(map(floatToGoString, _BUCKETS), accumulate(self._reviews), strict=True)),
            self._seconds,
        )

        states = {name: name == state.rules.state for name in ("current", "stale", "none")}
        yield _gauge("rules_state", "1 for the state that the rules are in.", "state", states)
        yield _gauge("rules_info", "Hash of the rules in force.", "hash", {state.rules.hash: 1})
        ages = {name: time.monotonic() - watch.last_heard for name, watch in state.watches.items()}
        yield _gauge("cache_age_seconds", "Time since the API server last spoke.", "cache", ages)
        yield GaugeMetricFamily(
            "jobpack_scheduler_alive",
            "1 while its Lease is being renewed.",
            state.scheduler_alive(),
        )
        yield GaugeMetricFamily(
            "jobpack_certificate_expiry_timestamp_seconds",
            "When the serving certificate expires; 0 while there is none.",
            state.certificate_expiry.timestamp() if state.certificate_expiry else 0,
        )


def _gauge(name: str, about: str, label: str, values: Mapping[str, float]) -> Metric:
    gauge = GaugeMetricFamily(f"jobpack_{name}", about, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
