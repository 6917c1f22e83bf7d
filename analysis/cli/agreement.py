"""`earmark agreement FILE`: agreement statistics of any table of ratings."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from math import isfinite
from pathlib import Path

import click

from earmark.analysis.cli.common import json_option, print_json, say, table
from earmark.analysis.cli.layout_options import layout_options
from earmark.analysis.statistics.bootstrap import Bootstrap
from earmark.analysis.statistics.estimation import Estimated
from earmark.analysis.statistics.judges import MAX_JUDGES_FOR_PAIRS, Agreement, agreement_of
from earmark.analysis.statistics.ratings import Bounds, Ratings, Sampling
from earmark.analysis.text import on_one_line
from earmark.ledger.errors import Refused
from earmark.ledger.tables.layout import Layout
from earmark.ledger.tables.ratings import read_ratings

_NAMES_SHOWN = 8
_TOO_MANY_PAIRS = f"Cohen's kappa is given for each pair only up to {MAX_JUDGES_FOR_PAIRS} judges."


@click.command("agreement")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--item", multiple=True, metavar="COLUMN", help="Names the item. Repeat to combine.")
@click.option("--judge", multiple=True, metavar="COLUMN", help="Names the judge. Repeat to combine.")
@click.option("--score", metavar="COLUMN", help="Holds the score.")
@click.option("--measure", metavar="NAME", help="The one to use, if the table has several.")
@layout_options
@click.option("--nominal", is_flag=True, help="Read every score as a category, numbers and NA included.")
@click.option("--categories", type=click.IntRange(2, 10**9), metavar="N", help="Size of the scale, for Gwet's AC1.")
@click.option("--scale", type=(float, float), metavar="LOW HIGH", help="Ends of the scale, for the intervals.")
@click.option("--cluster", metavar="COLUMN", help="Items that share its value count as one in the intervals.")
@click.option("--resamples", default=1000, show_default=True, help="Draws of random item weights; 0 for no intervals.")
@click.option("--confidence", default=0.95, show_default=True, help="Level of the intervals.")
@click.option("--seed", default=0, show_default=True, help="Seed of the intervals' random weights.")
@json_option
@click.option("--ledger", metavar="PATH", expose_value=False, help="Ignored: this command reads no ledger.")
def agreement(
    file: Path,
    item: tuple[str, ...],
    judge: tuple[str, ...],
    score: str | None,
    measure: str | None,
    columns: tuple[str, ...],
    fixed: tuple[str, ...],
    judge_columns: tuple[str, ...],
    orders: str,
    nominal: bool,
    categories: int | None,
    scale: Bounds | None,
    cluster: str | None,
    resamples: int,
    confidence: float,
    seed: int,
    as_json: bool,
) -> None:
    """Measure agreement between judges in a table of ratings.

    FILE is any table that `earmark import` reads: by default one score a row, in the columns item, judge and score.
    An absent row, an empty score or NA is a gap. Text scores are categories, whatever their letter case.
    """
    bootstrap = Bootstrap(seed, resamples, confidence) if resamples else None
    short = {"item": item, "judge": judge, "score": [score] if score else []}
    named = [f"{role}={name}" for role, names in short.items() for name in names]
    layout = Layout.from_options([*named, *columns], fixed, judge_columns, orders)
    rows, clusters = read_ratings(file, layout, measure=measure, nominal=nominal, cluster=cluster)
    if scale:
        _check_scale(scale, [score for _, _, score in rows])
    independent = len(set(clusters.values())) == len(clusters)
    ratings = Ratings.from_rows(rows, Sampling(scale, None if independent else clusters.__getitem__))
    result = agreement_of(ratings, bootstrap, categories)
    missing = sum(value is None for _, _, value in rows)
    counts = {
        "items": len(ratings.items),
        "judges": len(ratings.judges),
        "scores": len(rows) - missing,
        "missing_scores": missing,
    }
    if as_json:
        print_json({**_plain_values(result), **counts, "bootstrap": bootstrap, "details": result})
    else:
        say("\n".join(_text(result, counts, bootstrap)))


def _check_scale(scale: Bounds, scores: list[Decimal | str | None]) -> None:
    low, high = scale
    if not (isfinite(low) and isfinite(high) and low < high):
        raise Refused("--scale takes the lowest score and then the highest, like --scale 1 7.")
    for score in scores:
        if isinstance(score, str) or (score is not None and not low <= float(score) <= high):
            raise Refused(f"The score {str(score)!r:.50} is not a number from {low:g} to {high:g}. Check --scale.")


def _plain_values(result: Agreement) -> dict[str, object]:
    icc = {form: estimate.value for form, estimate in result.icc.items()}
    return {
        "exact_agreement": result.exact_agreement.value,
        "pairwise_agreement": result.pairwise_agreement.value,
        "fleiss_kappa": result.fleiss_kappa.value,
        "gwet_ac1": result.gwet_ac1.value,
        "krippendorff_alpha": {level: estimate.value for level, estimate in result.krippendorff_alpha.items()},
        "icc": icc if any(value is not None for value in icc.values()) else None,
    }


def _labelled(result: Agreement) -> Iterator[tuple[str, Estimated]]:
    yield "Exact agreement, all judges", result.exact_agreement
    yield "Exact agreement, pairs of judges", result.pairwise_agreement
    yield "Fleiss' kappa", result.fleiss_kappa
    yield "Gwet's AC1", result.gwet_ac1
    for level, estimate in result.krippendorff_alpha.items():
        yield f"Krippendorff's alpha, {level}", estimate
    yield from result.icc.items()
    for pair in result.pairs or ():
        yield f"Cohen's kappa, {' and '.join(pair.judges)}", pair.cohen_kappa


def _text(result: Agreement, counts: dict[str, int], bootstrap: Bootstrap | None) -> Iterator[str]:
    yield "   ".join(f"{name.replace('_', ' ').capitalize()}: {count:,}" for name, count in counts.items())
    yield ""
    notes: dict[str, int] = {}
    intervals = [f"{bootstrap.confidence * 100:g}% interval"] if bootstrap else []
    rows = []
    for label, estimate in _labelled(result):
        value = "undefined" if estimate.value is None else f"{estimate.value:.3f}"
        interval = "{:6.3f} to {:6.3f}".format(*estimate.interval) if estimate.interval else ""
        footnotes = " ".join(f"[{notes.setdefault(note, len(notes) + 1)}]" for note in _notes(estimate))
        rows.append((label, value, *[interval] * len(intervals), f"{estimate.n:,}", footnotes))
    yield table(("Statistic", "Value", *intervals, "Items", "Notes"), rows, "<>>" + ">" * len(intervals))
    yield ""
    for note, number in notes.items():
        yield f"[{number}] {note}"
    if result.pairs is None:
        yield _TOO_MANY_PAIRS
    if bootstrap:
        yield f"Intervals: over whole items or clusters, {bootstrap.draws:,} resamples, seed {bootstrap.seed}."


def _notes(estimate: Estimated) -> Iterator[str]:
    if estimate.reason:
        yield f"Undefined: {estimate.reason}."
    if estimate.left_out:
        yield f"Items left out ({estimate.left_out_reason}): {_some(estimate.left_out)}"
    if estimate.interval_note:
        yield f"{'Interval' if estimate.interval else 'No interval'}: {estimate.interval_note}."


def _some(names: Sequence[str]) -> str:
    shown = ", ".join(map(on_one_line, names[:_NAMES_SHOWN]))
    return shown if len(names) <= _NAMES_SHOWN else f"{shown} and {len(names) - _NAMES_SHOWN:,} more (see --json)"
