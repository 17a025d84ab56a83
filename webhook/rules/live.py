"""The rules in force in a running server. A bad edit never replaces good rules."""

import logging
from collections.abc import Callable
from typing import Literal

from webhook.rules.config_map import checksum
from webhook.rules.model import Rules
from webhook.yamlfile.document import BadFile

log = logging.getLogger(__name__)

Load = Callable[[], Rules]


class LiveRules:
    def __init__(self, run: Callable[[Load], Rules | BadFile]) -> None:
        """`run` calls a load, and lets the server go on answering while a long one lasts."""
        self._run = run
        self.rules: Rules | None = None
        self.hash = ""
        self.state: Literal["current", "stale", "none"] = "none"

    def start_with(self, rules: Rules, text: str | bytes) -> None:
        self.rules, self.hash, self.state = rules, checksum(text), "current"

    def offer(self, text: str | bytes, load: Load) -> bool:
        """Puts the rules in force if they are good, and says whether they were."""
        if checksum(text) != self.hash:
            result = self._run(load)
            if isinstance(result, BadFile):
                self.reject(result.lines)
                return False
            self.rules, self.hash = result, checksum(text)
        self.state = "current"
        log.info("rules in force", extra={"hash": self.hash, "count": len(self.rules or ())})
        return True

    def reject(self, problems: list[str]) -> None:
        self.state = "none" if self.rules is None else "stale"
        effect = "changing no pod" if self.rules is None else "keeping the last good ones"
        log.error(f"bad rules; {effect}", extra={"problems": problems[:100]})
