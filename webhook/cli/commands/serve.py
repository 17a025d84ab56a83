"""jobpack serve"""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from webhook.cli.output import CouldNotRun
from webhook.names import COMPANION, NAME

if TYPE_CHECKING:
    from socket import socket

    from webhook.server.state import State

Address = tuple[str, int]


def _address(text: str) -> Address:
    match = re.fullmatch(r"\[?([^\[\]]*)\]?:([0-9]{1,5})", text)
    if not match or int(match[2]) > 65535:
        raise ValueError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:8443 or :10250")
    return match[1], int(match[2])


def _lifetime(text: str) -> timedelta:
    match = re.fullmatch("([0-9]{1,5})([smhd])", text)
    seconds = int(match[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86400}[match[2]] if match else 0
    if seconds < 10:
        raise ValueError(f"{text!r} is not a time of 10s or more, such as 12h or 365d")
    return timedelta(seconds=seconds)


@click.command()
@click.option(
    "--rules", type=Path, metavar="FILE", help="Standalone: instead of the shipped rules."
)
@click.option(
    "--listen",
    type=_address,
    metavar="HOST:PORT",
    help="[default: 127.0.0.1:8443 standalone, :10250 in a cluster]",
)
@click.option(
    "--metrics-listen", type=_address, metavar="HOST:PORT", help="Serve metrics, on HTTP."
)
@click.option("--tls-cert", type=Path, metavar="FILE", help="Instead of jobpack's own certificate.")
@click.option("--tls-key", type=Path, metavar="FILE", help="The key for --tls-cert.")
@click.option("--in-cluster", is_flag=True, help="Serve the cluster that this pod runs in.")
@click.option("--kubeconfig", metavar="FILE", help="Serve the cluster of this kubeconfig.")
@click.option("--namespace", default=NAME, help="In a cluster: where jobpack is installed.")
@click.option("--scheduler-name", default=COMPANION, help="The companion's name, and its Lease's.")
@click.option(
    "--ca-lifetime", type=_lifetime, default="365d", metavar="TIME", help="Of each new CA."
)
def serve(
    rules: Path | None,
    listen: Address | None,
    metrics_listen: Address | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    in_cluster: bool,
    kubeconfig: str | None,
    namespace: str,
    scheduler_name: str,
    ca_lifetime: timedelta,
) -> None:
    """Run the webhook.

    Standalone, it touches no cluster, takes the companion scheduler as alive, and follows edits to
    its files. With --in-cluster or --kubeconfig it takes its rules from the ConfigMap, and keeps
    its own certificates.
    """
    clustered = in_cluster or kubeconfig is not None
    if (tls_cert is None) != (tls_key is None):
        raise click.UsageError("--tls-cert and --tls-key go together")
    if in_cluster + (kubeconfig is not None) + (rules is not None) > 1:
        raise click.UsageError("give only one of --rules, --in-cluster and --kubeconfig")

    from gevent import monkey

    monkey.patch_all()  # Before anything imports ssl.

    from webhook.server.process import Server
    from webhook.server.state import State

    state = State(scheduler_name)
    if tls_cert and tls_key:
        _use_certificate_files(state, tls_cert, tls_key)
    if clustered:
        _use_cluster(state, kubeconfig, namespace, ca_lifetime)
    else:
        _stand_alone(state, rules)
    listener = _listen(listen or (("", 10250) if clustered else ("127.0.0.1", 8443)))
    metrics_listener = _listen(metrics_listen) if metrics_listen else None
    # Five seconds is ample for a stopping pod to leave its Service's endpoints.
    Server(state, listener, metrics_listener, drain_seconds=5 if clustered else 0).run()


def _use_certificate_files(state: "State", certificate: Path, key: Path) -> None:
    from webhook.server.files import follow_certificate

    try:
        follow_certificate(state, certificate, key)
    except (OSError, ValueError) as error:
        raise CouldNotRun(f"cannot use {certificate} and {key}: {error}") from None


def _use_cluster(
    state: "State", kubeconfig: str | None, namespace: str, lifetime: timedelta
) -> None:
    from webhook.cluster.api import Api, ClusterError
    from webhook.server.in_cluster import follow_cluster, keep_certificates

    if kubeconfig == "":  # The client would fall back on the user's own cluster, and write to it.
        raise click.UsageError("--kubeconfig is empty")
    try:
        api = Api.from_kubeconfig(kubeconfig) if kubeconfig else Api.in_cluster()
    except ClusterError as error:
        raise CouldNotRun(str(error)) from None
    follow_cluster(state, api, namespace)
    if state.tls is None:
        keep_certificates(state, api, namespace, lifetime)


def _stand_alone(state: "State", rules: Path | None) -> None:
    from webhook.rules.builtin import SHIPPED_RULES
    from webhook.rules.load import shipped_rules
    from webhook.server.files import follow_rules
    from webhook.tls.issue import development_certificates
    from webhook.yamlfile.document import BadFile

    try:
        if rules:
            follow_rules(state, rules)
        else:
            state.rules.start_with(shipped_rules(), SHIPPED_RULES)
    except OSError as error:
        raise CouldNotRun(f"cannot read {rules}: {error.strerror}") from None
    except BadFile as bad:
        raise CouldNotRun("the rules are not valid:", *bad.lines) from None
    if state.tls is None:
        _, leaf = development_certificates(datetime.now(UTC))
        state.serve_certificate(leaf)


def _listen(address: Address) -> "socket":
    from webhook.server.process import listen

    try:
        return listen(*address)
    except OSError as error:
        raise CouldNotRun(f"cannot listen on {address[0]}:{address[1]}: {error.strerror}") from None
