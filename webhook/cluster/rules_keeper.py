"""Follows the rules ConfigMap, and sees to it that no operator's rules are lost."""

import logging
import time

from webhook.cluster import paths
from webhook.cluster.api import Api, ClusterError
from webhook.kube import Json
from webhook.names import RULES_CONFIG_MAP, RULES_KEY
from webhook.rules import config_map
from webhook.rules.builtin import SHIPPED_RULES
from webhook.rules.live import LiveRules

log = logging.getLogger(__name__)


class RulesKeeper:
    def __init__(self, api: Api, namespace: str, live: LiveRules) -> None:
        self._api, self._collection, self._live = api, paths.config_maps(namespace), live
        self._last_seen: Json | None = None
        self._last_good: Json | None = None

    def observe(self, _name: str, current: Json | None, _just_now: bool) -> None:
        if current is None:
            self._restore()
            return
        if self._live.offer(config_map.text_of(current), lambda: config_map.load(current)):
            self._last_good = current
        if (old := self._last_seen) and (
            config_map.helm_overwrites(old, current) or config_map.starts_afresh(old, current)
        ):
            self._keep_copy(old)
        self._last_seen = current

    def _restore(self) -> None:
        if self._last_seen:
            # Whoever deleted it may be about to create another, as `kubectl replace --force` does.
            # After that, a replica that has good rules goes before one that has seen only bad ones.
            time.sleep(2 if self._last_good else 4)
        if good := self._last_good:
            # With its labels and annotations, so that its owner stays its owner.
            metadata = {key: good["metadata"].get(key) for key in ("name", "labels", "annotations")}
            self._create(metadata, good["data"], "restored the deleted rules ConfigMap")
            return
        annotations = {config_map.SHIPPED_CHECKSUM: config_map.checksum(SHIPPED_RULES)}
        metadata = {"name": RULES_CONFIG_MAP, "annotations": annotations}
        self._create(metadata, {RULES_KEY: SHIPPED_RULES}, "created the ConfigMap of shipped rules")

    def _keep_copy(self, replaced: Json) -> None:
        if config_map.text_of(replaced) not in ("", SHIPPED_RULES):
            metadata = {"name": config_map.copy_name(replaced)}
            self._create(metadata, replaced["data"], "kept a copy of the rules that were replaced")

    def _create(self, metadata: Json, data: Json, message: str) -> None:
        try:
            self._api.create(self._collection, {"metadata": metadata, "data": data})
            log.warning(message, extra={"configMap": metadata["name"]})
        except ClusterError as error:
            if error.status != 409:  # Another replica was first.
                raise
