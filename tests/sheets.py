"""Studies with a sample for human raters, and filling in their sheets."""

import csv
import re

from tests.support import Study

PEOPLE = {"name": "people", "instrument": "quality", "imported": True}


def read_csv(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write_csv(path, rows, **options):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), **options)
        writer.writeheader()
        writer.writerows(rows)
    return path


def number_in(prompt):
    return int(re.search(r"number (\d+)", prompt)[1])


class Sampled(Study):
    """The judge's scores are imported into stage `rate`, and people rate a sample."""

    def __init__(self, folder, instrument=None, *, items=200, sample=60, stage=None, **changes):
        super().__init__(folder, items=items, budget={"cap": 0}, seats=None, providers=None)
        if instrument:
            self.edit(instruments=None).edit(instruments={"quality": instrument})
        judged, people = PEOPLE | {"name": "rate"}, PEOPLE | ({"sample": sample} if sample else {})
        self.edit(stages=[one | (stage or {}) for one in (judged, people)], **changes)

    def frozen(self):
        self.cli("freeze", self.path)
        return self

    def add(self, rows, *options, exit_code=0):
        path = write_csv(self.folder / "table.csv", rows)
        return self.cli("import", self.id, path, "--source", "a test", *options, exit_code=exit_code)

    def judge(self, scores, name="model", stage="rate"):
        rows = [{"item": f"i{n}", "score": score} for n, score in scores.items()]
        self.add(rows, "--set", f"judge={name}", "--set", f"stage={stage}")
        return self


def sheet_of(study):
    (path := study.folder / "sheet.csv").unlink(missing_ok=True)
    study.cli("sheet", study.id, "--out", path)
    return read_csv(path)


def fill(study, score_of, rater="ann", rows=slice(None), exit_code=0):
    """`score_of` is given each prompt."""
    sheet = sheet_of(study)
    for row in sheet[rows]:
        row["score"] = score_of(row["prompt"])
    path = write_csv(study.folder / "filled.csv", sheet)
    return study.cli("import", study.id, path, "--source", "a test", "--set", f"judge={rater}", exit_code=exit_code)
