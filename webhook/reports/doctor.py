"""Is jobpack working? Each check gives its findings, or one line that says what it saw."""

from collections.abc import Iterable

from webhook.names import NAME, RULES_CONFIG_MAP
from webhook.reports import doctor_jobs, doctor_scheduler, doctor_webhook
from webhook.reports.facts import Installation
from webhook.reports.findings import Examination, Finding
from webhook.rules import config_map
from webhook.rules.model import Rules
from webhook.yamlfile.document import BadFile


def diagnose(seen: Examination) -> list[Finding]:
    rules, verdict = _rules(seen.cluster.install)
    return [
        *doctor_webhook.registration(seen),
        *doctor_webhook.certificates(seen),
        verdict,
        *doctor_webhook.probes(seen, rules),
        *doctor_scheduler.lease(seen, rules or ()),
        *doctor_scheduler.version_skew(seen.cluster),
        *doctor_jobs.findings(seen.cluster, rules),
    ]


def exit_status(findings: Iterable[Finding]) -> int:
    levels = {finding.level for finding in findings}
    return 1 if "problem" in levels else 2 if "unchecked" in levels else 0


def _rules(install: Installation) -> tuple[Rules | None, Finding]:
    if install.rules is None:
        message = f"The ConfigMap {RULES_CONFIG_MAP} is missing."
        fix = f"A running webhook puts it back. Read its log: {install.logs(NAME)}"
        return None, Finding("rules", "problem", message, fix)
    try:
        rules = config_map.load(install.rules)
    except BadFile as bad:
        message = (
            "The rules are not valid. A running replica keeps its last good ones, "
            "but one that restarts changes no pod."
        )
        fix = f"Correct them: {install.kubectl} edit configmap {RULES_CONFIG_MAP}"
        return None, Finding("rules", "problem", message, fix, bad.lines)
    return rules, Finding("rules", "ok", f"The rules are valid ({len(rules)} in all).")
