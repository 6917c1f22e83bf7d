"""`earmark gateway`."""

import click

from analysis.cli.common import json_option, ledger_option, print_json, say
from dispatcher import api


@click.command("gateway")
@click.argument("design", type=click.Path(dir_okay=False))
@click.option("--revoke", is_flag=True, help="Revoke the keys issued earlier for this design.")
@ledger_option
@json_option
def gateway(design: str, revoke: bool, ledger: str | None, as_json: bool) -> None:
    """Freeze a design that has a budget and seats but no stages, and print a base URL and a key for it.

    Any OpenAI-compatible script that uses the two can spend that budget and no more, through `earmark serve`.
    The key is shown only now; running this again issues another.
    """
    access = api.open_gateway(design, revoke=revoke, ledger=ledger)
    if as_json:
        print_json(access)
    else:
        say(f"{access.message}\ndigest {access.digest}\n", err=True)
        say(f"export OPENAI_BASE_URL={access.base_url}\nexport OPENAI_API_KEY={access.api_key}")
    if not access.serving:
        say("\nNo daemon is running. `earmark serve` answers at that URL; with --port, change it to match.", err=True)
