"""Each registered figure as files for a paper. What qualifies a result travels with it."""

from collections.abc import Iterator
from io import StringIO

from earmark.analysis.reporting import plots
from earmark.analysis.reporting.figure_plots import plots_of
from earmark.analysis.reporting.figures import definition
from earmark.analysis.reporting.latex import as_latex
from earmark.analysis.reporting.report_data import Report
from earmark.analysis.reporting.tables import long_table, row_notes
from earmark.analysis.text import write_csv
from earmark.analysis.verdicts.results import Result
from earmark.ledger.design import Design


def file_names(figure: str) -> tuple[str, str, str]:
    return f"figures/{figure}.svg", f"tables/{figure}.csv", f"tables/{figure}.tex"


def figure_files(report: Report, design: Design) -> Iterator[tuple[str, bytes]]:
    for name, result in report.registered.figures.items():
        title = design.figures[name].title or name
        remarks = [*["Simulated."] * report.simulated, *["Void."] * result.void, *report.labels, *result.notes]
        remarks += [f"Undefined: {result.reason}."] * bool(result.reason)
        drawn = plots_of(design, name, result)
        svg = plots.standalone(title, [(one.title, one.svg) for one in drawn.plots], [drawn.caption, *remarks])
        notes = [*remarks, definition(design, design.figures[name], result), *row_notes(result.rows)]
        notes += [f"Intervals are at {design.analysis.confidence * 100:g}%."] * any(r.interval for r in result.rows)
        tex = as_latex(name, title, long_table(result.by, result.rows, floored=result.floor is not None), notes)
        for path, text in zip(file_names(name), (svg, _csv(result, remarks), tex), strict=True):
            yield path, text.encode()


def _csv(result: Result, remarks: list[str]) -> str:
    stream, more = StringIO(newline=""), [" ".join(remarks)] * bool(remarks)
    rows = ([*row.values(), *more] for row in result.table())
    write_csv([*result.columns(), *["remarks"] * bool(remarks)], rows, stream)
    return stream.getvalue()
