"""Whether figures and rules fit together. Each problem comes with its place in the design."""

from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from fractions import Fraction
from graphlib import CycleError, TopologicalSorter

from earmark.analysis.figures.people_checks import people_problems
from earmark.analysis.figures.statistic_table import STATISTICS, has_interval, is_descriptive, row_fields
from earmark.analysis.figures.votes import per_item_problems
from earmark.analysis.verdicts.claims import shared_fields
from earmark.ledger.design import Bar, Claim, Criterion, Design, Figure, Prediction
from earmark.ledger.design.validation import Problems

MAX_DEPTH = 12
MAX_PARTS = 100

_DEFAULT = Figure()
_OWN_KEYS = dict.fromkeys(key for statistic in STATISTICS.values() for key in statistic.keys)
_TAKEN_BY = {
    "raters": "a statistic of agreement",
    "absolute": "a contrast, drift or change, or for rows read with `of`",
}


def unknown(what: str, name: str, known: Collection[str]) -> str:
    names = sorted(known)
    return f"there is no {what} {name!r} (there is: {', '.join(names[:15]) or 'none'}{', ...' * (len(names) > 15)})"


def problems(design: Design) -> Problems:
    """Later checks rely on earlier ones, so stop at the first."""
    taken: dict[str, str] = {}
    for section in ("figures", "predictions", "criteria"):
        for name in getattr(design, section):
            if taken.setdefault(name, section) != section:
                yield f"{section}.{name}", f"{taken[name]}.{name} has the same name; rename one"
    for name, figure in design.figures.items():
        yield from ((f"figures.{name}", problem) for problem in _figure(design, figure))
    rules: dict[str, Prediction | Criterion] = {**design.predictions, **design.criteria}
    for name, rule in rules.items():
        yield from ((f"{taken[name]}.{name}", problem) for problem in _rule(design, rule))

    replacing = [pair for one in design.criteria.values() for pair in one.replaces.items()]
    reads = {
        name: [*one.sources, *filter(None, [one.floor]), *(new for old, new in replacing if old == one.floor)]
        for name, one in design.figures.items()
    }
    yield from _circles("figures", reads)
    yield from _circles("predictions", {name: [p.rule for p in one.walk() if p.rule] for name, one in rules.items()})


def _circles(place: str, reads: Mapping[str, list[str]]) -> Problems:
    depths: dict[str, int] = {}
    try:
        for name in TopologicalSorter(reads).static_order():
            depths[name] = 1 + max((depths[other] for other in reads[name]), default=0)
            if depths[name] > MAX_DEPTH:
                yield place, f"{name} is built on others to more than {MAX_DEPTH} levels"
    except CycleError as error:
        yield place, f"these depend on each other in a circle: {', '.join(error.args[1])}"


def _figure(design: Design, figure: Figure) -> Iterator[str]:
    name = figure.statistic
    if name not in STATISTICS:
        guess = get_close_matches(name, STATISTICS, n=1)
        yield f"there is no statistic {name!r}; " + (
            f"did you mean {guess[0]!r}?" if guess else "`earmark schema` lists them"
        )
    statistic = STATISTICS[name]
    given = {key for key in Figure.__struct_fields__ if getattr(figure, key) != getattr(_DEFAULT, key)}
    for key in _OWN_KEYS:  # one that the statistic would ignore is a mistake
        if key in given and key not in statistic.keys and not (key == "absolute" and figure.sources):
            takers = " or ".join(f'"{other}"' for other, one in STATISTICS.items() if key in one.keys)
            yield f"`{key}` is for {_TAKEN_BY.get(key, f'statistic = {takers}')}"
    if statistic.required and statistic.required not in given:
        yield f"{name} needs `{statistic.required}`"
    if statistic.is_agreement and figure.raters in figure.by:
        yield f"agreement between each {figure.raters} cannot also be `by` {figure.raters}"
    if len(set(figure.by)) < len(figure.by):
        yield "`by` names a field twice"
    if figure.subset is not None and figure.subset not in design.subsets:
        yield unknown("subset", figure.subset, design.subsets)
    yield from _coding(figure)
    yield from people_problems(design, figure)
    yield from per_item_problems(figure, needs_each_score=statistic.compares_passes or name.startswith("same_slot"))
    if statistic.compares_passes and "pass" in figure.by:
        yield f"{name} compares passes, so it cannot be `by` pass"
    if statistic.check:
        yield from statistic.check(design, figure)
    if figure.query and (extra := given - {"statistic", "query", "by", "title", "note", "descriptive", "floor"}):
        yield f"a query does its own selecting, so it takes no `{min(extra)}`"
    if figure.sources and (statistic.of_rows is None or given & {"subset", "chooses", "invalid"}):
        possible = ", ".join(other for other, one in STATISTICS.items() if one.of_rows)
        yield f"with `of`, the statistic is one of {possible}, with no `subset`, `chooses` or `invalid`"
    for source in figure.sources:
        yield from _has_fields(design, source, [*figure.by, *figure.where, *figure.without])
    if figure.floor is not None:
        yield from _floor(design, figure, figure.floor)


def _coding(figure: Figure) -> Iterator[str]:
    statistic = STATISTICS[figure.statistic]
    tests = bool(figure.bounds()) + (figure.chooses is not None)
    if tests > 1:
        yield "give a bar or `chooses`, not both"
    if tests and statistic.indicator:
        yield f"{figure.statistic} takes no bar or `chooses`; a bar on its value belongs in a prediction or criterion"
    if not tests and statistic.needs_bar:
        yield f"{figure.statistic} needs a bar or `chooses`, to say which scores count"
    binary = tests or statistic.indicator
    if figure.invalid == "count" and not binary and not statistic.is_agreement:
        yield 'invalid = "count" would invent a score of 0; it is for counts, shares, accuracy and agreement'


def _floor(design: Design, figure: Figure, floor: str) -> Iterator[str]:
    yield from _has_fields(design, floor, ())
    for field in row_fields(design.figures[floor]):
        if field not in row_fields(figure):
            yield f"the floor {floor} is by {field}, so a figure that uses it must be too"


def _has_fields(design: Design, name: str, fields: Collection[str]) -> Iterator[str]:
    if name not in design.figures:
        yield unknown("figure", name, design.figures)
    for field in fields:
        if field not in row_fields(design.figures[name]):
            yield f"figure {name} has no rows by {field}; add it to that figure's `by`"


def _rule(design: Design, rule: Prediction | Criterion) -> Iterator[str]:
    level: list[Claim] = [rule]
    for _ in range(MAX_DEPTH):
        level = [part for claim in level for part in claim.parts]
    if level or len(list(rule.walk())) > MAX_PARTS:
        yield f"a rule may have {MAX_PARTS} claims, nested {MAX_DEPTH} deep"
    for claim in rule.walk():
        yield from _claim(design, claim)
    for name in rule.beside:
        yield from _has_fields(design, name, ())
    if isinstance(rule, Criterion):
        yield from _consequences(design, rule)


def _claim(design: Design, claim: Claim) -> Iterator[str]:
    keys = ("figure", "sql", "failed_gate", "failed_check", "rule", "all", "any", "not_")
    forms = [key.rstrip("_") for key in keys if getattr(claim, key)]
    if len(forms) > 1 or not (forms or isinstance(claim, Criterion)):
        yield f"a claim has exactly one of {', '.join(key.rstrip('_') for key in keys)}; combine them with all = [...]"
    if bool(claim.bounds()) != (forms in (["figure"], ["sql"])):
        yield "a `figure` or `sql` needs a bar (at_least, at_most, above, below, equals), and nothing else takes one"
    if claim.figure is None and (claim.where or claim.minus or claim.rows != "all" or claim.on != "value"):
        yield "`where`, `minus`, `rows` and `on` go with a `figure`"
    for bar in (claim, claim.rows):
        if isinstance(bar, Bar) and not _can_be_met(bar):
            yield f"nothing can be {bar.describe()}"
    if isinstance(claim.rows, Bar) and not claim.rows.bounds():
        yield '`rows` is "all", "any", or a bar such as { at_least = 2 }'
    if claim.figure is not None:
        yield from _compared(design, claim, claim.figure)
    gates = [stage.name for stage in design.stages if stage.checks]
    if claim.failed_gate is not None and claim.failed_gate not in gates:
        yield unknown("gate or control with checks", claim.failed_gate, gates)
    if claim.failed_check is not None and claim.failed_check not in (checks := [one.name for one in design.checks]):
        yield unknown("material check", claim.failed_check, checks)
    if claim.rule is not None and claim.rule not in (rules := [*design.predictions, *design.criteria]):
        yield unknown("prediction or criterion", claim.rule, rules)
    if claim.verdict is not None:
        possible = ("fired", "clear") if claim.rule in design.criteria else ("held", "failed", "void")
        if claim.rule is None or claim.verdict not in (*possible, "indeterminate"):
            yield f"`verdict` goes with a `rule` that can be {claim.verdict}"


def _can_be_met(bar: Bar) -> bool:
    edges = list(map(Fraction, bar.bounds().values())) or [Fraction(0)]
    return bar.meets(min(edges) - 1, max(edges) + 1) is not False


def _compared(design: Design, claim: Claim, name: str) -> Iterator[str]:
    yield from _has_fields(design, name, claim.where)
    read = [name]
    if (minus := claim.minus) is not None:
        read.append(other := minus.figure or name)
        yield from _has_fields(design, other, minus.where)
        by = row_fields(design.figures[other])
        if loose := set(by) - set(shared_fields(row_fields(design.figures[name]), by, minus.where)) - set(minus.where):
            yield f"`minus` has several rows for each of {name}; pick one {min(loose)} with its `where`"
        if other == name and not minus.where:
            yield "`minus` needs another `figure`, or a `where` that picks other rows"
    for one in read:
        if is_descriptive(design.figures[one]):
            yield f"figure {one} is descriptive, so no rule may rest on it; give it `descriptive = false` if one should"
        if claim.on == "interval" and not has_interval(design.figures[one]):
            yield f'on = "interval" needs an interval, and figure {one} has none; a mean, share or contrast has'
    if claim.on == "interval" and not design.analysis.inference:
        yield 'on = "interval" needs intervals, and `analysis.inference` is false'
    if claim.on == "interval" and claim.equals is not None:
        yield "a whole interval never equals one value; give `at_least` and `at_most`"


def _consequences(design: Design, criterion: Criterion) -> Iterator[str]:
    results = [*design.figures, *design.predictions]
    for targets in (criterion.qualifies, criterion.voids, criterion.excludes_from):
        for name in () if targets == "all" else targets:
            if name not in results:
                yield unknown("figure or prediction", name, results)
    for name in criterion.fails:
        if name not in design.predictions:
            yield unknown("prediction", name, design.predictions)
    if criterion.excludes_from and criterion.each is None:
        yield '`excludes_from` needs `each`, to say what is excluded: each = "seat", for instance'
    if (each := criterion.each) is not None and not any(
        (part.figure and each in row_fields(design.figures[part.figure])) or (part.failed_gate and each == "seat")
        for part in criterion.walk()
    ):
        yield f"`each` is {each}, but none of its figures has that in `by`"
    for old, new in criterion.replaces.items():
        if not (users := [one for one in design.figures.values() if one.floor == old]):
            yield f"`replaces` names {old}, which is no figure's `floor`"
        for user in users:
            yield from _floor(design, user, new)
