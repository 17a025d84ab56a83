"""The webhook's own metrics. No label comes from a pod, so the rules bound the number of series."""

from functools import partial
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from webhook.placement.decide import Decision
from webhook.server.live_rules import RulesState
from webhook.server.state import State

_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.01, 0.05, 0.25, 1, 2)


class Metrics:
    def __init__(self, state: State) -> None:
        self.registry = registry = CollectorRegistry()
        self._live = state.rules
        self._decisions = Counter(
            "jobpack_decisions",
            "Pods by matching rule and outcome.",
            ["rule", "outcome"],
            registry=registry,
        )
        # This series starts at zero, or an alert on its increase would miss the first error.
        self._decisions.labels("", "error")
        self._durations = Histogram(
            "jobpack_review_duration_seconds",
            "Time taken to read and decide a pod's review.",
            buckets=_BUCKETS,
            registry=registry,
        )
        Gauge(
            "jobpack_scheduler_alive", "1 while its Lease is being renewed.", registry=registry
        ).set_function(lambda: state.facts().companion.fault is None)

        rules_state = Gauge(
            "jobpack_rules_state",
            "1 for the state that the rules are in.",
            ["state"],
            registry=registry,
        )
        for name in get_args(RulesState):
            rules_state.labels(name).set_function(partial(self._rules_are, name))
        self._rules_info = Gauge(
            "jobpack_rules_info", "Hash of the rules in force.", ["hash"], registry=registry
        )
        self._rule_names: set[str] = set()
        self._rules_changed()
        self._live.on_change = self._rules_changed

    def record(self, decision: Decision, seconds: float) -> None:
        self._durations.observe(seconds)
        for rule in decision.rules or [""]:
            self._decisions.labels(rule, decision.outcome).inc()
        for rule in decision.audited:
            self._decisions.labels(rule, "audited").inc()

    def _rules_are(self, state: RulesState) -> bool:
        return self._live.state == state

    def _rules_changed(self) -> None:
        self._rules_info.clear()
        self._rules_info.labels(self._live.hash).set(1)
        names = {rule.name for rule in self._live.rules or ()}
        for removed in self._rule_names - names:
            self._decisions.remove_by_labels({"rule": removed})
        self._rule_names = names
