"""A study with no seats, whose scores a test simply states."""

import csv

from earmark import analysis
from tests.support import Study

RATING = {"kind": "rating", "scales": {"clarity": [1, 7]}}
CHOICE = {"kind": "choice", "arms": ["plain", "ornate"]}


class Imported(Study):
    def __init__(self, folder, instrument=RATING, *, items=6, passes=1, **changes):
        super().__init__(folder, items=items, budget={"cap": 0}, seats=None, providers=None, instruments=None)
        stage = {"name": "rate", "instrument": "quality", "imported": True, "passes": passes}
        self.edit(**{"instruments": {"quality": instrument}, "stages": [stage]} | changes)
        self.cli("freeze", self.path)

    def add(self, header, rows, *options, exit_code=0):
        path = self.folder / "ratings.csv"
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([header.split(","), *rows])
        return self.cli("import", self.id, path, "--source", "a test", *options, exit_code=exit_code)

    def rate(self, **scores_by_seat):
        """Each seat's scores of items i0, i1 and so on."""
        rows = [(f"i{n}", seat, score) for seat, own in scores_by_seat.items() for n, score in enumerate(own)]
        self.add("item,judge,score", rows)
        return self


def figure(study, name, **options):
    return {row.key: row for row in analysis.analyse(study.id, ledger=study.ledger, **options).figures[name].rows}


def verdicts(study, **options):
    return {one.name: one for one in analysis.analyse(study.id, ledger=study.ledger, **options).verdicts}


def outcomes(study, **options):
    return {name: one.verdict for name, one in verdicts(study, **options).items()}
