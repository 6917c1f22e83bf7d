"""`earmark gateway`."""

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from earmark.analysis.cli.common import print_json, say, usual_options
from earmark.dispatcher import api
from earmark.dispatcher.cli.gateway_environment import closing_script, opening_script
from earmark.ledger.store.reader import ledger_path


def close_the_shell(arguments: Sequence[str]) -> None:
    """After a failure. `eval "$(...)"` ignores the exit code, so what it reads must itself stop the spending."""
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    runs_a_command = len(own) < len(arguments) - 1 and any(word.lower().endswith(".toml") for word in own)
    if runs_a_command or "--json" in own or sys.stdout.isatty():
        return
    script, unset = closing_script(arguments)
    say(script)
    if unset:
        say(f"The gateway did not open. Under `eval`, this shell has lost {', '.join(unset)}.", err=True)


@contextmanager
def _failing_closed(arguments: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except click.exceptions.Exit:  # --help, or the end of a command
        raise
    except BaseException:
        close_the_shell(arguments)
        raise


class _Gateway(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = arguments = tuple(args)
        with _failing_closed(arguments):
            rest = super().parse_args(ctx, args)
            if ctx.params.get("command") and "--" not in arguments:
                raise click.UsageError("put -- before the command: earmark gateway DESIGN -- COMMAND ...", ctx)
            if arguments[-1:] == ("--",) and not ctx.params.get("command"):
                raise click.UsageError("there is no command after --", ctx)
            return rest

    def invoke(self, ctx: click.Context) -> Any:
        if ctx.params["command"]:
            return super().invoke(ctx)
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with _failing_closed(ctx.meta["arguments"]):
                return super().invoke(ctx)
        finally:
            signal.signal(signal.SIGTERM, previous)


@click.command("gateway", cls=_Gateway)
@click.argument("design", type=click.Path(dir_okay=False))
@click.argument("command", nargs=-1, metavar="[-- COMMAND ...]")
@click.option("--revoke", is_flag=True, help="Revoke the keys issued earlier for this design.")
@usual_options
def gateway(design: str, command: tuple[str, ...], revoke: bool, ledger: str | None, as_json: bool) -> None:
    """Freeze a design that has a budget and seats but no stages, and run COMMAND under its cap.

    COMMAND gets the gateway's address and key in OPENAI_BASE_URL, OPENAI_API_KEY, ANTHROPIC_BASE_URL and
    ANTHROPIC_API_KEY, and no provider's key. It needs no daemon, and its exit code is passed on.

    Without COMMAND, print those for a shell's `eval`; `earmark serve` answers at that URL. The key is shown only
    now, and running this again issues another.
    """
    if command:
        if as_json:
            raise click.UsageError("the output is the command's own; `earmark status ID --json` gives the spend")
        from earmark.dispatcher.cli.gateway_command import run_command

        raise click.exceptions.Exit(run_command(design, command, ledger_path(ledger), revoke=revoke))
    access = api.open_gateway(design, revoke=revoke, ledger=ledger)
    if as_json:
        print_json(access)
    else:
        say(f"{access.message}\ndigest {access.digest}\n", err=True)
        say(opening_script(access.base_url, access.api_key))
    if not access.serving:
        say("\nNo daemon is running. `earmark serve` answers at that URL; with --port, change it to match.", err=True)
