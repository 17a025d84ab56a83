"""The doctor's checks of the way from the API server to the webhook."""

from base64 import b64decode
from collections.abc import Iterator
from datetime import datetime, timedelta

from webhook.kube import Json
from webhook.names import CA_SECRET, ENABLED_LABEL, HASH_ANNOTATION, NAME, service_host
from webhook.reports.facts import Installation
from webhook.reports.findings import Examination, Finding, Probe
from webhook.rules.model import Rules
from webhook.tls.authorities import Authority, in_bundle
from webhook.tls.verify import chains_to, names_host

_REINSTALL = "Run helm upgrade, or apply the manifests again."
_NOTICE = timedelta(days=14)


def _entries(seen: Examination) -> list[Json]:
    registrations = filter(None, [seen.cluster.install.mutating, seen.validating])
    return [entry for registration in registrations for entry in registration.get("webhooks", ())]


def _trusted(entry: Json) -> list[Authority]:
    return in_bundle(b64decode(entry["clientConfig"].get("caBundle", "")))


def registration(seen: Examination) -> list[Finding]:
    found = [Finding("registration", "problem", *words) for words in _registration_faults(seen)]
    return found or [Finding("registration", "ok", "Both webhooks are registered, with a CA.")]


def _registration_faults(seen: Examination) -> Iterator[tuple[str, str, list[str]]]:
    install, entries = seen.cluster.install, _entries(seen)
    for kind, found, effect in [
        ("Mutating", install.mutating, "no pod is placed"),
        ("Validating", seen.validating, "bad rules are not refused"),
    ]:
        if not (found or {}).get("webhooks"):
            yield f"The {kind}WebhookConfiguration {NAME} is missing, so {effect}.", _REINSTALL, []
    if closed := [entry["name"] for entry in entries if entry["failurePolicy"] != "Ignore"]:
        message = "A failurePolicy is not Ignore, so requests fail while the webhook is down."
        yield message, _REINSTALL, closed

    fix = (
        "Check tls.caBundle, or cert-manager's CA injector."
        if install.tls_secret
        else "A running webhook writes it. See that no GitOps tool resets it, and read the log: "
        + install.logs(NAME)
    )
    if empty := [entry["name"] for entry in entries if not _trusted(entry)]:
        yield "A caBundle holds no certificate, so the webhook is not trusted.", fix, empty
    own = set() if install.tls_secret else set(in_bundle(seen.certificates or b""))
    if foreign := [e["name"] for e in entries if own and _trusted(e) and not own & {*_trusted(e)}]:
        yield f"A caBundle holds none of the CAs in the Secret {CA_SECRET}.", fix, foreign


def certificates(seen: Examination) -> Iterator[Finding]:
    install = seen.cluster.install
    # A bundle is as good as its longest-lived CA. jobpack's own leaves expire with theirs.
    bundles = filter(None, map(_trusted, _entries(seen)))
    in_use = {max(bundle, key=_expiry): "The CA in the caBundle" for bundle in bundles}
    if secret := install.tls_secret:
        if chain := in_bundle(seen.certificates or b""):
            in_use |= dict.fromkeys(chain, f"The certificate in the Secret {secret}")
            yield from _refusals(chain, seen)
        elif seen.certificates is None:
            message = f"You may not read the Secret {secret}, so its expiry is unknown."
            yield Finding("certificate", "unchecked", message, "Ask for get on that Secret.")
        else:
            message = f"The Secret {secret} is missing, or has no certificate in tls.crt."
            yield Finding("certificate", "problem", message, "Create it, or clear tls.secretName.")
    if in_use:
        first = min(in_use, key=_expiry)
        yield _lifetime(first, in_use[first], install, seen.cluster.now)


def _refusals(chain: list[Authority], seen: Examination) -> Iterator[Finding]:
    install = seen.cluster.install
    what = f"The certificate in the Secret {install.tls_secret}"
    host = service_host(install.namespace)
    if not names_host(chain[0], host):
        fix = "Issue one with that subject alternative name."
        yield Finding("certificate", "problem", f"{what} does not name {host}.", fix)
    if not all(chains_to(chain, bundle) for bundle in filter(None, map(_trusted, _entries(seen)))):
        fix = "Put its CA in tls.caBundle, and any intermediate after it in tls.crt."
        yield Finding("certificate", "problem", f"{what} is from no CA in the caBundle.", fix)


def _expiry(certificate: Authority) -> datetime:
    return certificate.expires


def _lifetime(certificate: Authority, what: str, install: Installation, now: datetime) -> Finding:
    life, left = certificate.expires - certificate.issued, certificate.expires - now
    annotations = (install.mutating or {}).get("metadata", {}).get("annotations", {})
    if not install.tls_secret:  # It is renewed with a third left.
        notice, fix = life / 4, f"Its renewal is overdue. Read the log: {install.logs(NAME)}"
    elif "cert-manager.io/inject-ca-from" in annotations:  # renewBefore may be well under a third.
        notice = min(_NOTICE, life / 10)
        fix = f"See why it is not renewed: {install.kubectl} describe certificate"
    else:
        notice, fix = (
            _NOTICE,
            f"Renew the Secret {install.tls_secret}, and tls.caBundle if need be.",
        )
    verb = "expires" if left > timedelta() else "expired"
    message = f"{what} {verb} on {certificate.expires:%Y-%m-%d at %H:%M} UTC."
    if left > max(notice, timedelta()):
        return Finding("certificate", "ok", message)
    return Finding("certificate", "problem", message, fix)


def probes(seen: Examination, rules: Rules | None) -> Iterator[Finding]:
    if not seen.probes and seen.cluster.install.mutating:
        message = "No namespace has opted in, so no pod is placed, and the webhook was not tried."
        fix = f"kubectl label namespace NAME {ENABLED_LABEL}=true"
        yield Finding("webhook", "advice", message, fix)
    for probe in seen.probes:
        yield _probe(probe, seen, rules)


def _probe(probe: Probe, seen: Examination, rules: Rules | None) -> Finding:
    install, pod = seen.cluster.install, f"dry-run pod in the namespace {probe.namespace}"
    if not probe.conclusive:
        message = f"The webhook was not tried, as a {pod} was refused: {probe.refusal}"
        fix = "You need create on pods in an opted-in namespace that admits a plain pod."
        return Finding("webhook", "unchecked", message, fix)
    if not probe.answered:
        message = f"The webhook did not answer a {pod}, so jobs start unplaced."
        return Finding("webhook", "problem", message, _why_silent(install))
    if fault := _wrong_answer(probe, seen, rules):
        message = f"The webhook answered a {pod}, but {fault}."
        return Finding("webhook", "problem", message, f"Read its log: {install.logs(NAME)}")
    return Finding("webhook", "ok", f"It answered a {pod}.")


def _why_silent(install: Installation) -> str:
    if install.webhook is None:
        return f"Its Deployment is missing. {_REINSTALL}"
    if install.webhook["spec"]["replicas"] == 0:
        return f"It has no replicas: {install.kubectl} scale deploy/{NAME} --replicas=2"
    return (
        f"See that its pods are ready ({install.kubectl} get pods), and that no firewall or "
        "NetworkPolicy keeps the API server from their HTTPS port."
    )


def _wrong_answer(probe: Probe, seen: Examination, rules: Rules | None) -> str | None:
    for warning in (w.removeprefix("jobpack: ") for w in probe.warnings):
        if warning.startswith("the pod is left as it came"):
            return warning
        if seen.lease_renewed and warning.startswith(f"{seen.cluster.install.companion} is not"):
            return "it does not see the scheduler's Lease being renewed, so no job is packed"
    if probe.admitted and rules is not None:
        stamped = probe.admitted["metadata"].get("annotations", {}).get(HASH_ANNOTATION, "")
        if stamped != seen.cluster.judge(probe.admitted, rules).placement_hash:
            return "not by the rules that are in the ConfigMap"
    return None
