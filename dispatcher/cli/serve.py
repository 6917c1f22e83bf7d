"""`earmark serve`."""

import sys

import click

from earmark.analysis.cli.common import ledger_option, say
from earmark.dispatcher.daemon.address import DEFAULT_PORT, Address
from earmark.dispatcher.session import LOOP_OPTIONS, find_daemon
from earmark.ledger.errors import Refused
from earmark.ledger.store.reader import ledger_path


@click.command("serve")
@click.option("--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, show_default=True, help="0 picks a port.")
@click.option("--link", is_flag=True, help="Print the page's link for the daemon that is running, and exit.")
@click.option(
    "--reconcile-after",
    type=click.FloatRange(0.05, 86_400),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="The first wait before asking providers for late bills. It doubles while they have none.",
)
@ledger_option
def serve(port: int, link: bool, reconcile_after: float, ledger: str | None) -> None:
    """Run the daemon, on 127.0.0.1 only. While it runs, every command that writes goes through it.

    It carries on the runs that a crash or its own shutdown cut short. SIGTERM or Ctrl-C lets the calls in flight
    finish; a second one leaves them in doubt.
    """
    running = find_daemon(ledger)
    if link:
        if running is None:
            raise Refused(f"no daemon is serving {ledger_path(ledger)}; `earmark serve` starts one")
        return say(running.link)
    if running is not None:
        raise Refused(f"a daemon already serves {ledger_path(ledger)}, at {running.url} (process {running.pid})")

    import anyio

    from earmark.dispatcher.daemon import server

    server.configure_logs()
    return anyio.run(server.serve, ledger, port, reconcile_after, _announce, backend_options=LOOP_OPTIONS)


def _announce(address: Address) -> None:
    say(address.url)
    if sys.stdout.isatty():  # anything else may be a log, and the link holds the token
        say(f"The live page: {address.link}")
