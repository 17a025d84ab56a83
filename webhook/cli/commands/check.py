"""jobpack check"""

from dataclasses import asdict

import click

from webhook.cli.inputs import read_file
from webhook.cli.output import output_option, plural, print_json, printable


@click.command()
@click.argument("file", metavar="RULES")
@output_option
def check(file: str, output: str) -> None:
    """Validate a rules file, or a ConfigMap that holds one.

    RULES is a path, or - for standard input.
    """
    from webhook.rules.load import load_rules
    from webhook.yamlfile.document import MAX_BYTES, BadFile

    source = "stdin" if file == "-" else file
    try:
        rules = load_rules(read_file(file, MAX_BYTES), source)
    except BadFile as bad:
        if output == "json":
            print_json({"valid": False, "problems": [asdict(problem) for problem in bad.problems]})
        else:
            click.echo("\n".join(map(printable, bad.lines)))
        raise SystemExit(1) from None
    if output == "json":
        print_json({"valid": True, "problems": [], "rules": [rule.name for rule in rules]})
    else:
        click.echo(f"{printable(source)}: {plural(len(rules), 'rule')}, no problems")
