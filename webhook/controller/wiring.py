"""Puts the controller's parts together in one process."""

import time
from functools import partial

from flask import Flask

from webhook.cluster.retry import keep_trying
from webhook.controller.app import create_app
from webhook.controller.context import Context
from webhook.controller.guard import Guard
from webhook.controller.health import HealthKeeper
from webhook.controller.leadership import Leadership
from webhook.controller.metrics import GuardMetrics
from webhook.serving.service import Service


def assemble(service: Service, context: Context, leadership: Leadership) -> Flask:
    """Adds the guard and the health check, and has the service run all that is in the context."""
    guard = Guard(context, leadership)
    health = HealthKeeper(context, leadership, guard)
    metrics = GuardMetrics(context, health)

    def can_judge() -> bool:
        informers = health.informers.values()
        has_heard = all(informer.synced or informer.error for informer in informers)
        return guard.synced and has_heard and service.certificate.context is not None

    def take_part() -> None:
        while not can_judge():  # Until then, the Lease is better left to another instance.
            time.sleep(0.05)
        keep_trying(health.renew, "keeping the Lease")

    def why_unready() -> str | None:
        is_ready = can_judge() and leadership.knows_who_is_active()
        return None if is_ready else "waiting for the Lease"

    def stop() -> None:
        guard.hand_over()
        for call in context.at_stop:
            call()

    service.watch("pods", context.pods.informer)
    service.watch("nodes", context.nodes.informer)
    for name, informer in health.informers.items():
        service.watch(name, informer, optional=True)
    service.loops += [
        take_part,
        partial(keep_trying, health.send_probe, "probing the guard"),
        partial(keep_trying, guard.check_the_watch, "checking the watch of pods"),
        *context.loops,
    ]
    service.readiness_checks.append(why_unready)
    service.on_stop.append(stop)
    service.keeps_connections = lambda: not leadership.another_is_active()
    service.registry.register(context.registry)
    return create_app(service, context, guard, health.probe, metrics)
