"""The `earmark` command. A subcommand's module is imported only when that subcommand is used."""

import os
import sys
from importlib import import_module
from typing import Any

import click
from click.shell_completion import CompletionItem

from earmark.dispatcher.engine.garbage import rarer_collections
from earmark.ledger.errors import EarmarkError

# By section: name, module, and the line that `--help` shows without importing the module.
COMMANDS = {
    "Prepare": [
        ("demo", "earmark.dispatcher.cli.demo", "Run a whole study on the simulated marketplace, for free"),
        ("init", "earmark.dispatcher.cli.init", "Write a commented starter design"),
        ("schema", "earmark.dispatcher.cli.init", "Print the JSON Schema of a design, for editors"),
        ("plan", "earmark.dispatcher.cli.plan", "Show the cells, prompts and worst-case cost of a design, for free"),
        ("freeze", "earmark.dispatcher.cli.freeze", "Register a design and print its digest"),
        ("budget", "earmark.dispatcher.cli.budget", "Show or set the day cap and shared budgets"),
    ],
    "Run": [
        ("run", "earmark.dispatcher.cli.run", "Run or resume an experiment under its caps"),
        ("retry", "earmark.dispatcher.cli.run", "Send failed cells again"),
        ("collect", "earmark.dispatcher.cli.run", "Collect or cancel open batches, and buy nothing more"),
        ("pause", "earmark.dispatcher.cli.decisions", "Stop calling a seat, or the whole experiment"),
        ("resume", "earmark.dispatcher.cli.decisions", "Lift a pause"),
        ("dispose", "earmark.dispatcher.cli.decisions", "Answer a finding of the critic"),
        ("amend", "earmark.dispatcher.cli.freeze", "Record a change to a frozen design"),
        ("close", "earmark.dispatcher.cli.decisions", "End an experiment and print its digest"),
    ],
    "Account": [
        ("status", "earmark.analysis.cli.status", "Show where experiments stand"),
        ("log", "earmark.analysis.cli.log", "Print the events, or one cell's prompt and replies"),
        ("audit", "earmark.analysis.cli.audit", "Check the whole log and print the spend statement"),
        ("reconcile", "earmark.dispatcher.cli.reconcile", "Match attempts to the provider's bill"),
        ("resolve", "earmark.dispatcher.cli.reconcile", "Record what attempts cost where no bill says"),
        ("retract", "earmark.dispatcher.cli.reconcile", "Take back a bill file that was wrong"),
    ],
    "Analyse": [
        ("scores", "earmark.analysis.cli.scores", "Print the tidy score table"),
        ("texts", "earmark.analysis.cli.scores", "Print what the writers wrote"),
        ("report", "earmark.analysis.cli.report", "Write the report, as HTML, Markdown and JSON"),
        ("sheet", "earmark.dispatcher.cli.ratings", "Write a blind random sample for human raters"),
        ("import", "earmark.dispatcher.cli.ratings", "Add ratings that were made elsewhere"),
        ("agreement", "earmark.analysis.cli.agreement", "Measure agreement in any table of ratings"),
    ],
    "Publish": [
        ("export", "earmark.analysis.cli.export", "Write the bundle that a stranger can verify"),
        ("verify", "earmark.analysis.cli.verify", "Check a bundle, offline"),
        ("diff", "earmark.analysis.cli.diff", "Compare two experiments or bundles"),
    ],
    "Serve": [
        ("serve", "earmark.dispatcher.cli.serve", "Run the daemon: many experiments, an HTTP API and a live page"),
        ("gateway", "earmark.dispatcher.cli.gateway", "Give any OpenAI-compatible script a hard cap"),
        ("backup", "earmark.dispatcher.cli.backup", "Make a consistent copy of the ledger"),
    ],
}
_LISTED = {name: (module, line) for section in COMMANDS.values() for name, module, line in section}
_STATISTICAL = {"report", "agreement", "export", "verify"}  # none hands its environment to a program of the user's
_CLOSED_PIPE = 141  # as a shell reports SIGPIPE; click would exit 1, which says that a check failed


def _discard_output() -> None:
    """What could not be written is still buffered, and Python would try it again on exit."""
    sys.stdout = None


class _Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_LISTED)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _LISTED:
            return None
        members = vars(import_module(_LISTED[cmd_name][0])).values()
        return next(one for one in members if isinstance(one, click.Command) and one.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:<9}", line) for name, _, line in section])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        return [CompletionItem(name, help=line) for name, (_, line) in _LISTED.items() if name.startswith(incomplete)]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        arguments = tuple(args)
        try:
            return super().parse_args(ctx, args)
        except click.UsageError:
            if "gateway" in arguments:  # as in `earmark --ledger FILE gateway DESIGN`
                import_module(_LISTED["gateway"][0]).close_the_shell(arguments)
            raise

    def invoke(self, ctx: click.Context) -> Any:
        try:
            try:
                return super().invoke(ctx)
            finally:
                if sys.stdout is not None:
                    sys.stdout.flush()  # or a failure would come as Python exits, too late to explain
        except BrokenPipeError:
            _discard_output()
            ctx.exit(_CLOSED_PIPE)
        except OSError as error:
            _discard_output()
            place = f"{error.filename!r}: " if error.filename else ""
            click.echo(f"earmark: {place}{error.strerror or error}", err=True)
            ctx.exit(EarmarkError.exit_code)
        except EarmarkError as error:
            from earmark.analysis.cli.common import say

            say(f"earmark: {error}", err=True)
            ctx.exit(error.exit_code)


@click.group(cls=_Root, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="earmark")
def earmark() -> None:
    """Run pre-registered LLM-judge experiments under a cap that holds.

    \b
    Exit codes: 0 done; 1 a check failed; 2 refused, with nothing spent;
    3 the run ended with cells that have no valid answer.
    """


def main() -> None:
    # sqlite-utils imports pandas, and httpx its own command line, if they can. No command uses either, and together
    # they take longer to load than all of earmark.
    for unused in ("pandas", "httpx._main"):
        sys.modules.setdefault(unused, None)  # type: ignore[arg-type]
    if _STATISTICAL.intersection(sys.argv[1:2]):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrices are small, and idle threads spin
    with rarer_collections():
        earmark(prog_name="earmark")
