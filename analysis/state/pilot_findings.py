"""What a pilot shows: replies beside their readings, the share that is valid, and what the study would cost."""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from math import ceil

from msgspec import Struct

from earmark.analysis.instruments.reader import ParsedAnswer
from earmark.analysis.notebook import html_lines, html_table
from earmark.analysis.state.further_asks import asked_again
from earmark.analysis.state.replay import Replay
from earmark.analysis.text import counted
from earmark.ledger.money import money, to_dollars
from earmark.ledger.rules.attempt import Attempt

MAX_REPLIES = 200
MAX_REPLY_CHARACTERS = 4000


class PilotReply(Struct, frozen=True):
    cell: str
    item: str
    seat: str
    valid: bool
    reply: str
    reading: str  # its scores, or why it has none


class PilotFindings(Struct, frozen=True):
    of: str
    items: tuple[str, ...]
    replies: list[PilotReply]  # at most MAX_REPLIES, invalid and valid in turn
    answered: int
    valid: int
    valid_share: float | None  # of those answered
    valid_when_asked_again: int  # of the valid ones
    study_items: int
    study_cells: int
    study_expected: str | None  # None if a seat of some stage has not answered
    study_worst_case: str
    cap_left: str

    def lines(self) -> Iterator[str]:
        if self.valid_share is not None:
            late = self.valid_when_asked_again
            yield (
                f"Valid: {self.valid:,} of {self.answered:,} replies ({self.valid_share:.0%})"
                + f", {late:,} of them only when asked again" * bool(late)
                + "."
            )
        expected = (
            f"about {money(self.study_expected)} at this pilot's cost a call, before any batch discount, and "
            if self.study_expected
            else ""
        )
        yield (
            f"The whole study, {counted(self.study_cells, 'cell')} on {counted(self.study_items, 'item')}, would cost "
            f"{expected}at most {money(self.study_worst_case)}."
        )
        short = Fraction(self.study_expected or self.study_worst_case) > Fraction(self.cap_left)
        yield f"The pilots leave {money(self.cap_left)} of the cap{', so the study may stop early' * short}."

    def _repr_html_(self) -> str:
        rows = [
            {"item": one.item, "seat": one.seat, "reply": one.reply, "reading": one.reading} for one in self.replies
        ]
        return html_table(rows, "Replies") + html_lines(self.lines())


def mean_costs(replay: Replay) -> dict[tuple[str, str], Fraction]:
    """By stage and seat, what a cell with a reply has cost, its earlier tries included."""
    experiment, paid, cells = replay.experiment, Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for row in experiment.cells.rows():
        attempt: Attempt | None = experiment.attempts.get(row.latest) if row.reading else None
        cells[row.cell.stage, row.cell.seat] += attempt is not None
        while attempt is not None:
            paid[row.cell.stage, row.cell.seat] += attempt.committed
            attempt = experiment.attempts[attempt.previous] if attempt.previous else None
    return {key: Fraction(paid[key], count) for key, count in cells.items() if count}


def pilot_findings(replay: Replay) -> PilotFindings | None:
    experiment = replay.experiment
    if (pilot := experiment.registration.pilot) is None:
        return None
    read = [(row, reading) for row in experiment.cells.rows() if (reading := replay.reading_of(row))]
    seen, turns = Counter[tuple[str, str, bool]](), []
    for row, reading in read:  # so that the first few show every stage and seat, and what went wrong
        seen[key := (row.cell.stage, row.cell.seat, reading.reason is None)] += 1
        turns.append((seen[key], key[2], row.place, row, reading))
    replies = []
    for _, valid, _, row, reading in sorted(turns, key=lambda turn: turn[:3])[:MAX_REPLIES]:
        text = (replay.answers.of(experiment.attempts[row.counted or row.latest]) or b"").decode(errors="replace")
        replies.append(
            PilotReply(
                row.id, row.cell.item, row.cell.seat, valid, shortened(text, MAX_REPLY_CHARACTERS), _words(reading)
            )
        )
    costs, stages = mean_costs(replay), {stage.name for stage in experiment.design.stages}
    cells = {(stage, seat): n for stage, by_seat in pilot.study_cells.items() for seat, n in by_seat.items()}
    tried = {key: count for key, count in cells.items() if key[0] in stages}  # all but the critic's
    expected = ceil(sum(costs[key] * n for key, n in tried.items())) if costs.keys() >= tried.keys() else None
    valid_count = sum(reading.reason is None for _, reading in read)
    return PilotFindings(
        of=pilot.of,
        items=pilot.items,
        replies=replies,
        answered=len(read),
        valid=valid_count,
        valid_share=valid_count / len(read) if read else None,
        valid_when_asked_again=sum(one.made_valid for one in asked_again(experiment, replay.reader)),
        study_items=pilot.study_items,
        study_cells=sum(cells.values()),
        study_expected=None if expected is None else to_dollars(expected),
        study_worst_case=to_dollars(pilot.study_worst_case),
        cap_left=to_dollars(experiment.limits.cap - experiment.spend.committed - experiment.spend.pilots),
    )


def shortened(text: str, most: int) -> str:
    """Both ends are kept, since a verdict often comes last."""
    half = most // 2
    return text if len(text) <= most else f"{text[:half]} [...] {text[-half:]}"


def _words(reading: ParsedAnswer) -> str:
    if reading.reason is not None:
        return f"invalid: {reading.reason}"
    if reading.length is not None:
        return f"a text of {counted(reading.length[1], 'word')}"
    return ", ".join(
        f"{one.measure}{f' of unit {one.unit}' if one.unit else ''} = {one.value}" for one in reading.scores
    )
