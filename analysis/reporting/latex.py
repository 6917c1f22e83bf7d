"""A table as LaTeX that needs no package, and in which nobody's text can become a command."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from earmark.analysis.reporting.blocks import TableBlock, TableCell

_OPENING = r"""% Compile this file alone, or \input it. It needs no package.
% A character that pdfLaTeX lacks is shown by its number. With LuaLaTeX or XeLaTeX and a font that has it,
% first define \newcommand{\earmarkchar}[1]{\symbol{"#1}}.
\providecommand{\earmarkchar}[1]{[U+#1]}
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\earmarkbegin{}\def\earmarkend{}
\else
  \def\earmarkbegin{\documentclass{article}\begin{document}}\def\earmarkend{\end{document}}
\fi
\earmarkbegin
"""
_SYMBOLS = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*'"},
    **{"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\texttt{\char34}", "`": "{`}", "-": "-{}"},
    **{"\u2013": "--{}", "\u2014": "---{}", "\u2018": "{`}", "\u2019": "{'}", "\u201c": "{``}", "\u201d": "{''}"},
    **{"\u2026": r"\dots{}", "\xdf": r"\ss{}", "\xe6": r"\ae{}", "\xc6": r"\AE{}", "\xf8": r"\o{}", "\xd8": r"\O{}"},
    **{"\u0142": r"\l{}", "\u0141": r"\L{}", "\u0153": r"\oe{}", "\u0131": r"\i{}", "\xd7": r"$\times$"},
    **{"\u2264": r"$\le$", "\u2265": r"$\ge$", "\xb1": r"$\pm$", "\u2212": "$-$"},
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_MAX_CHARACTERS = 400  # of a cell, so that a row fits on a page
_LONG_WORD = 12
_LETTERS_A_LINE = 76
_LINES_A_PAGE = 40


def _letter(letter: str) -> str:
    if letter in _SYMBOLS or " " <= letter <= "~":
        return _SYMBOLS.get(letter, letter)
    base, *marks = list(unicodedata.normalize("NFD", letter))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    return f"\\earmarkchar{{{ord(letter):04X}}}\\allowbreak{{}}"


def escaped(text: str, longest: int = _LETTERS_A_LINE // 2) -> str:
    """A word above `longest` letters may break anywhere, as the name of a model must in a narrow column."""
    words = unicodedata.normalize("NFC", text).split()
    return " ".join((r"\hspace{0pt}" * (len(word) > longest)).join(map(_letter, word)) for word in words)


def _cut(text: str) -> str:
    return text if len(text) <= _MAX_CHARACTERS else f"{text[: _MAX_CHARACTERS // 2]}\u2026{text[-100:]}"


def _length(text: str) -> int:
    return sum(8 if "earmarkchar" in _letter(letter) else 1 for letter in text)


def as_latex(name: str, title: str, table: TableBlock, notes: Sequence[str]) -> str:
    def text_of(cell: TableCell) -> str:
        return _cut(cell.text) + "\u2020" * ("within the floor" in cell.notes)

    rows = [list(map(text_of, row)) for row in table.rows]
    needed = [max(map(_length, column)) + 3 for column in zip(table.header, *rows, strict=True)]
    of_text = [one for one, side in zip(needed, table.align, strict=True) if side == "<"]
    room = max(_LETTERS_A_LINE - sum(needed) + sum(of_text), 8 * len(of_text))
    # Names wrap where the table would pass the margin. Short ones keep their width.
    widest = next((n for n in range(_LETTERS_A_LINE, 8, -1) if sum(min(n, one) for one in of_text) <= room), 8)
    columns = "".join(
        "r" if side == ">" else "l" if one <= widest else f"p{{{(widest - 3) / _LETTERS_A_LINE:.2f}\\linewidth}}"
        for one, side in zip(needed, table.align, strict=True)
    )

    def line(cells: Sequence[str]) -> str:
        parts = (
            re.sub(r"(?<!e)-", "$-$", text) if side == ">" else escaped(text, _LONG_WORD if one > widest else one)
            for text, one, side in zip(cells, needed, table.align, strict=True)
        )
        ragged = (
            rf"\raggedright {part}" if one > widest and side == "<" else part
            for part, one, side in zip(parts, needed, table.align, strict=True)
        )
        return " & ".join(ragged).replace("\u2020", r"\dag{}") + r" \tabularnewline"

    if any("within the floor" in cell.notes for row in table.rows for cell in row):
        notes = [*notes, "A dagger marks a value within the floor."]
    if table.left_off:
        notes = [*notes, f"{table.left_off:,} more rows are in the CSV file."]
    parts, pages = [], list(_pages(rows, widest - 3))
    for number, page in enumerate(pages):
        caption = escaped(_cut(title)) + " (continued)" * bool(number)
        parts += [r"\begin{table}[htbp]", r"\centering\footnotesize", rf"\caption{{{caption}}}"]
        parts += [rf"\label{{tab:{name}}}"] * (not number)
        parts += [r"\smallskip", rf"\begin{{tabular}}{{{columns}}}", r"\hline", line(table.header), r"\hline"]
        parts += [*map(line, page), r"\hline", r"\end{tabular}"]
        if number == len(pages) - 1:
            parts += [r"\par\smallskip\raggedright", *(escaped(_cut(note)) for note in notes)]
        parts += [r"\end{table}", *[r"\clearpage"] * (len(pages) > 1)]
    return _OPENING + "\n".join(parts) + "\n\\earmarkend\n"


def _pages(rows: list[list[str]], letters: int) -> Iterator[list[list[str]]]:
    """A table cannot break across pages."""
    page: list[list[str]] = []
    used = 0
    for row in rows:
        lines = 1 + max(map(_length, row)) // letters
        if page and used + lines > _LINES_A_PAGE:
            yield page
            page, used = [], 0
        page.append(row)
        used += lines
    yield page
