"""What the controller's parts share. Each part adds its views, loops and metrics before it runs."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry

from webhook.cluster import paths
from webhook.cluster.api import Api
from webhook.controller.shared_watch import SharedWatch
from webhook.kube.objects import Node, Pod


class Context:
    """All parts run on the greenlets of one thread, beside the guard.

    Waiting for the network or sleeping holds nobody up. Computing does, so a part that loops over
    thousands of records calls `time.sleep(0.001)` every few milliseconds.
    """

    def __init__(self, api: Api, namespace: str, scheduler_name: str) -> None:
        self.api, self.namespace, self.scheduler_name = api, namespace, scheduler_name
        self.pods = SharedWatch(api, paths.PODS, Pod)
        self.nodes = SharedWatch(api, paths.NODES, Node)
        self.registry = CollectorRegistry()
        self.loops: list[Callable[[], object]] = []  # Each is started once, and runs for good.
        self.at_stop: list[Callable[[], object]] = []  # Run at SIGTERM, after the handover.
        # During a rollout two instances run. Only the active one logs history or stores anything.
        self.is_active: Callable[[], bool] = lambda: False
