"""jobpack controller"""

from pathlib import Path

import click

from webhook.cli import serving
from webhook.names import COMPANION, CONTROLLER


@click.command()
@serving.serving_options
@click.option("--scheduler-name", default=COMPANION, help="The companion's name, and its Lease's.")
def controller(
    listen: serving.Address | None,
    metrics_listen: serving.Address | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    in_cluster: bool,
    kubeconfig: str | None,
    namespace: str,
    scheduler_name: str,
) -> None:
    """Run the controller.

    It keeps the companion and other schedulers from giving away the same room, and tells the
    webhook whether jobs may go to the companion. It needs --in-cluster or --kubeconfig.
    """
    if in_cluster == (kubeconfig is not None):
        raise click.UsageError("give one of --in-cluster and --kubeconfig")
    service = serving.new_service(tls_cert, tls_key)

    from webhook.controller.context import Context
    from webhook.controller.leadership import Leadership
    from webhook.controller.wiring import assemble

    api = serving.connect(kubeconfig)
    # The webhook keeps the CA in the registration that we share with it.
    serving.keep_certificates(service, api, namespace, CONTROLLER, registrations={})
    context, leadership = Context(api, namespace, scheduler_name), Leadership(api, namespace)
    context.is_active = leadership.is_active
    serving.run(service, assemble(service, context, leadership), listen, metrics_listen)
