"""Recording ratings that were made elsewhere, once each is known to fit the design."""

import re
import reprlib
from collections.abc import Collection

import msgspec

from earmark.analysis.state.replay import Replay
from earmark.analysis.state.sample import drawn_items
from earmark.analysis.state.scores import ScoreRow, imported_rows
from earmark.dispatcher import commands
from earmark.dispatcher.commands import Done
from earmark.dispatcher.engine.decisions.control import done, unclosed
from earmark.dispatcher.engine.scheduler import Scheduler
from earmark.ledger.design import TIE, Instrument, Stage, as_label
from earmark.ledger.design.base import listed_values
from earmark.ledger.design.item_tables import MAX_ID_LENGTH
from earmark.ledger.errors import Refused
from earmark.ledger.format.cells import shown_units
from earmark.ledger.format.content import Content
from earmark.ledger.format.events import Imported

BLANK = "no score in the imported table"

_LISTED = 12


def place_of(row: ScoreRow) -> tuple[object, ...]:
    return row.stage, row.condition, row.item, row.unit, row.seat, row.pass_, row.order, row.measure


class Names:
    """Names of the design, as a table may spell them: in another letter case, or with 7 saved as 7.0."""

    def __init__(self, what: str, known: Collection[str]) -> None:
        self._what, self._known = what, known
        self._folded: dict[str, list[str]] = {}
        for name in known:
            self._folded.setdefault(name.casefold(), []).append(name)

    def find(self, given: str) -> str:
        """Raises ValueError. A blank is the only name, where there is just one."""
        if given in self._known:
            return given
        if not given and len(self._known) == 1:
            return next(iter(self._known))
        found = self._folded.get(given.casefold()) or self._folded.get(re.sub(r"(?<=\d)[.,]0+$", "", given), [])
        if len(found) == 1:
            return found[0]
        listed = ", ".join(list(filter(None, self._known))[:_LISTED]) + ", ..." * (len(self._known) > _LISTED)
        problem = f"there is no {self._what} {reprlib.repr(given)}" if given else f"the {self._what} is not given"
        raise ValueError(f"{problem} (the design has: {listed or 'none'})")


class ImportValidator:
    def __init__(self, replay: Replay, source: str) -> None:
        self.design, self._items, self.source = replay.experiment.design, replay.reader.items, source
        judging = [
            stage for stage in self.design.stages if stage.kind == "judging" and not self.design.generates(stage)
        ]
        imported = [stage for stage in judging if stage.imported]
        # Those meant where none is named. A sheet names its own.
        self.stages = [stage for stage in imported if not stage.sample] or imported or judging
        self._judging = {stage.name: stage for stage in judging}
        self._votes = any(one.per == "item" for one in self.design.figures.values())  # which can give a tie
        self._names: dict[tuple[str, ...], Names] = {}
        self._drawn = {one.name: set(drawn_items(replay.experiment, self._items, one)) for one in judging if one.sample}

    def _find(self, what: str, known: Collection[str], given: str, *within: str) -> str:
        if (key := (what, *within)) not in self._names:
            self._names[key] = Names(what, known)
        return self._names[key].find(given)

    def stage(self, name: str) -> Stage:
        """Raises ValueError."""
        if not name and len(self.stages) == 1:
            name = self.stages[0].name
        return self._judging[self._find("judging stage", self._judging, name)]

    def question(self, stage_name: str, condition: str) -> tuple[Stage, str, str]:
        """The stage, condition and instrument that these name. Raises ValueError."""
        stage = self.stage(stage_name)
        instruments = self.design.instruments_of(stage)
        condition = self._find("condition", instruments, condition, stage.name)
        return stage, condition, instruments[condition]

    def fitted(self, row: ScoreRow) -> ScoreRow | None:
        """As it is recorded. None for a blank where the design wants no score. Raises ValueError."""
        stage, condition, name = self.question(row.stage, row.condition)
        instrument, scales = self.design.instruments[name], self.design.scales_of(name, condition)
        if row.measure in instrument.formulas():
            raise ValueError(f"{row.measure} is derived from the scales, so leave it out of the table")
        item, measure = self._find("item", self._items, row.item), self._find("measure", scales, row.measure, name)
        self._check_place(stage, item, row)
        unit, order, slot, value = None, "", None, row.value
        if instrument.units is not None:
            unit = self._unit(stage, instrument.units, item, row.unit or "")
            if measure not in instrument.measures_of(unit):
                if value is None:
                    return None
                raise ValueError(f"{measure} does not apply to unit {unit}, so it must be empty")
        if arms := self.design.arms_of(instrument, condition):
            order = row.order and self._find("order", ("AB", "BA"), row.order)
        strength: int | msgspec.UnsetType = msgspec.UNSET
        if value is not None and (scale := scales[measure]).bounds is None:
            if instrument.verdicts:
                value, strength = _graded(instrument, arms[:: -1 if order == "BA" else 1], row)
            known = dict.fromkeys([*scale.categories, *[TIE] * (bool(arms) and (self._votes or stage.imported))])
            given = str(value) if arms else instrument.category_of(value)
            value = self._find("arm" if arms else "label", known, given, name, condition, measure)
            slot = ("A" if (value == arms[0]) == (order == "AB") else "B") if order and value in arms else None
        elif value is not None and not scale.admits(value):
            raise ValueError(f"{measure} is {value}, and must be {scale.describe()}")
        return ScoreRow(
            item=item,
            seat=row.seat,
            pass_=row.pass_,
            measure=measure,
            value=value,
            reason=BLANK if value is None else None,
            state="invalid" if value is None else "valid",
            stage=stage.name,
            condition=condition,
            instrument=name,
            unit=unit,
            order=order,
            slot=slot,
            imported=self.source,
            strength=strength,
        )

    def _check_place(self, stage: Stage, item: str, row: ScoreRow) -> None:
        if not row.seat or len(row.seat) > MAX_ID_LENGTH or not row.seat.isprintable():
            raise ValueError(f"a judge's name must be one line of at most {MAX_ID_LENGTH} printable characters")
        if row.seat in self.design.seats_of(stage):
            raise ValueError(f"{row.seat} is a seat of stage {stage.name}, whose answers come only from its own calls")
        if type(row.pass_) is not int or not 1 <= row.pass_ <= stage.passes:
            raise ValueError(f"there is no pass {row.pass_}: stage {stage.name} has `passes = {stage.passes}`")
        if stage.sample and item not in self._drawn[stage.name]:
            raise ValueError(
                f"item {item} is not among the {stage.sample:,} that earmark drew for stage {stage.name}. "
                f"`earmark sheet {self.design.id} --out FILE.csv` writes those; other ratings need a stage of their own"
            )
        for field, wanted in stage.where.items():
            if as_label(self._items[item].covariates.get(field)) not in listed_values(wanted):
                raise ValueError(f"item {item} is not in stage {stage.name}, because of its {field}")

    def _unit(self, stage: Stage, field: str, item: str, given: str) -> str:
        if (units := self._items[item].units.get(field)) is not None:
            scored = [unit.id for unit, is_scored in shown_units(units, stage).items() if is_scored]
            return Names("scored unit", scored).find(given)
        if stage.scored is not None:
            return Names("scored unit", list(map(str, stage.scored))).find(given)
        if not given or len(given) > MAX_ID_LENGTH or not given.isprintable():
            raise ValueError("an annotation's score needs its unit, on one short line")
        return given


def _graded(instrument: Instrument, shown: tuple[str, ...], row: ScoreRow) -> tuple[str, int | msgspec.UnsetType]:
    """The arm and strength of a row that holds either an arm's name or one of the `verdicts`."""
    given, grades = str(row.value), {label.casefold(): grade for label, grade in (instrument.verdicts or {}).items()}
    if given not in shown and (grade := grades.get(given.casefold())) is not None:
        return shown[grade < 0] if grade else TIE, abs(grade)
    sizes = {abs(grade) for grade in grades.values() if (grade == 0) == (given == TIE)}
    if row.strength is not msgspec.UNSET and row.strength not in sizes:
        raise ValueError(f"none of the `verdicts` gives {given} the strength {row.strength}")
    return given, row.strength


def record_import(scheduler: Scheduler, command: commands.Import) -> Done:
    replay = unclosed(scheduler, command.id)
    if not command.source.strip():
        raise Refused("say who or what made these ratings, with --source TEXT")
    fitting = ImportValidator(replay, command.source)
    known = {place_of(row): row for row in imported_rows(replay)}
    spellings = {row.seat.casefold(): row.seat for row in known.values()}
    judges = {row.seat for row in known.values()}
    new, repeated = [], 0
    for number, given in enumerate(command.rows, 1):
        try:
            if (row := fitting.fitted(given)) is None:
                continue
        except ValueError as error:
            raise Refused(f"row {number}: {error}") from None
        if row.seat not in judges and (other := spellings.get(row.seat.casefold())):
            raise Refused(f"judge {row.seat} differs from the imported {other} only in letter case; spell them alike")
        if (earlier := known.setdefault(place_of(row), row)) is row:
            new.append(row)
        elif (earlier.value, earlier.strength) == (row.value, row.strength):
            repeated += 1
        else:
            was, now = ("a blank" if one.value is None else one.value for one in (earlier, row))
            raise Refused(
                f"{row.measure} of item {row.item} by {row.seat} is already imported as {was}, not {now}. "
                "Nothing was imported. If it is another rating, give it another judge or pass"
            )
    if new:
        scores = Content.of(msgspec.json.encode(new))
        scheduler.recorder.record(replay, Imported(command.source, scores.ref, len(new)), [scores])
    blanks = sum(row.value is None for row in new)
    message = f"{len(new):,} {'score is' if len(new) == 1 else 'scores are'} imported"
    message += f", {blanks:,} of them blank" * bool(blanks) + f"; {repeated:,} already there" * bool(repeated)
    return done(replay, message)
