"""Run a marketplace in a process of its own, keeping only totals. `GET /bill` reads them; `POST /reset` clears them."""

import contextlib
import threading
from decimal import Decimal, InvalidOperation

import click

from earmark.dispatcher.simulator import Fault, Marketplace, Model, Question, every
from earmark.dispatcher.simulator.dialects import DIALECTS


def _amount(text: str) -> str:
    with contextlib.suppress(InvalidOperation):
        if Decimal(text).is_finite() and Decimal(text) >= 0:
            return text
    raise ValueError(f"{text!r} is not an amount of dollars, such as 0.05")


@click.command(help="Serve a simulated marketplace that accepts any model, and print its base URL once ready.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: a free one.")
@click.option("--kind", type=click.Choice(list(DIALECTS)), default="openai", help="Whose URL to print; all are served.")
@click.option("--flat", type=_amount, metavar="DOLLARS", help="A call's price, in place of token prices.")
@click.option("--input", "input_price", type=_amount, default="2.00", metavar="DOLLARS", help="A million tokens.")
@click.option("--output", "output_price", type=_amount, default="12.00", metavar="DOLLARS", help="A million tokens.")
@click.option("--latency", type=click.FloatRange(0), default=0.0, metavar="SECONDS")
@click.option("--answer", default="A", help="What every model answers.")
@click.option("--seed", default=0)
@click.option(
    "--fault-every",
    type=(click.IntRange(1), click.Choice(Fault, case_sensitive=False)),
    multiple=True,
    metavar="N FAULT",
    help=f"Fault every Nth call with one of: {', '.join(Fault)}.",
)
def main(
    port: int,
    kind: str,
    flat: str | None,
    input_price: str,
    output_price: str,
    latency: float,
    answer: str,
    seed: int,
    fault_every: tuple[tuple[int, Fault], ...],
) -> None:
    plans = [every(period, fault) for period, fault in fault_every]

    def first_fault(question: Question) -> Fault | None:
        return next((fault for plan in plans if (fault := plan(question))), None)

    marketplace = Marketplace(
        judge=lambda question: answer,
        models={},
        any_model=Model(input_price, output_price, flat=flat),
        faults=first_fault if plans else None,
        seed=seed,
        latency=latency,
        keep_records=False,
        port=port,
    )
    try:
        with marketplace, contextlib.suppress(KeyboardInterrupt):
            click.echo(marketplace.url(kind))
            threading.Event().wait()
    except OSError as error:
        raise click.UsageError(f"cannot serve on port {port}: {error.strerror}") from error


if __name__ == "__main__":
    main()
