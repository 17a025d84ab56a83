"""Takes rules, namespace labels, the scheduler's health and certificates from a cluster."""

from datetime import timedelta

from webhook.cluster import paths
from webhook.cluster.api import Api
from webhook.cluster.certificate_keeper import CertificateKeeper
from webhook.cluster.lease import Heartbeat
from webhook.cluster.rules_keeper import RulesKeeper
from webhook.cluster.watch import Watch
from webhook.kube import Json
from webhook.names import RULES_CONFIG_MAP
from webhook.server.state import State


def follow_cluster(state: State, api: Api, namespace: str) -> None:
    def note_labels(name: str, item: Json | None, _just_now: bool) -> None:
        if item:
            state.namespace_labels[name] = item["metadata"].get("labels", {})
        else:
            state.namespace_labels.pop(name, None)

    rules, heartbeat = RulesKeeper(api, namespace, state.rules), Heartbeat()
    state.scheduler_alive = heartbeat.alive
    state.watches |= {
        "rules": Watch(api, paths.config_maps(namespace), RULES_CONFIG_MAP, rules.observe),
        "namespaces": Watch(api, paths.NAMESPACES, None, note_labels),
        "lease": Watch(api, paths.leases(namespace), state.scheduler_name, heartbeat.observe),
    }


def keep_certificates(state: State, api: Api, namespace: str, ca_lifetime: timedelta) -> None:
    keeper = CertificateKeeper(api, namespace, ca_lifetime, state.serve_certificate)
    state.watches |= keeper.watches
    state.loops.append(keeper.run)
