"""The jobpack command."""

import click

from webhook import __version__
from webhook.cli.certs import certs
from webhook.cli.check import check
from webhook.cli.doctor import doctor
from webhook.cli.drift import drift
from webhook.cli.estimate import estimate
from webhook.cli.explain import explain
from webhook.cli.nodes import nodes
from webhook.cli.presets import presets
from webhook.cli.serve import serve
from webhook.cli.test import test


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="jobpack")
def main() -> None:
    """Pack CI jobs and notebooks onto few nodes, so that the cluster can scale down.

    Exit status: 0 is fine, 1 is problems found, 2 is could not run.
    """


for command in (serve, check, explain, test, presets, certs, doctor, nodes, drift, estimate):
    main.add_command(command)
