"""The jobpack command."""

import importlib
import pkgutil

import click

from webhook import __version__
from webhook.cli import commands


class _Commands(click.Group):
    """Imports a command's file only when it is needed, so that none pays for the others."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = pkgutil.iter_modules(commands.__path__)
        return sorted(module.name.replace("_", "-") for module in modules)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        name = cmd_name.replace("-", "_")
        command: click.Command = getattr(
            importlib.import_module(f"{commands.__name__}.{name}"), name
        )
        return command


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(__version__, prog_name="jobpack")
def main() -> None:
    """Pack CI jobs and notebooks onto few nodes, so that the cluster can scale down.

    Exit status: 0 is fine, 1 is problems found, 2 is could not run.
    """
