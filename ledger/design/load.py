"""A design file and the materials that it names, read into one value that needs no folder."""

import os
import re
import tomllib
from decimal import Decimal
from difflib import get_close_matches
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from earmark.ledger.design import Design, Part
from earmark.ledger.design.check_files import CheckFiles, hash_check_files
from earmark.ledger.design.model import Source
from earmark.ledger.design.templates import named_fields
from earmark.ledger.design.validation import check_design
from earmark.ledger.errors import Refused
from earmark.ledger.tables import read_table

MAX_TEXT_BYTES = 4_000_000
MAX_ID_LENGTH = 200
MAX_KEY_PARTS = 64
FILE_KEYS = ("protocol", "prompt", "system")  # each may be given as KEY_file

Item = dict[str, Any]
_Seen = dict[str, tuple[str, int]]  # where each id was first used

# tomllib's time and memory grow with the square of a dotted key's parts.
_DEEP_KEY = re.compile(
    rf"""(?:^|[\[{{,])[ \t]*+(?:(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){{{MAX_KEY_PARTS}}}""",
    re.MULTILINE,
)
_canonical = msgspec.json.Encoder(decimal_format="number", order="sorted").encode


class Submission(Struct, frozen=True, forbid_unknown_fields=True):
    design: Design
    items: dict[str, list[Item]] = {}  # by the file names that the design uses
    name: str = "the design"  # for messages
    text: str = ""  # the file as written
    check_files: CheckFiles = {}
    integer_ids: bool = False  # every id was a whole number before it was made text

    def check(self) -> None:
        check_design(self.design, self.name)
        seen: _Seen = {}
        for source in _item_sources(self.design):
            if Path(source).name != source:
                raise Refused(f"{self.name}: `items` must be a bare name here, not a path")
            if not self.items.get(source):
                raise Refused(f"{source}: it holds no items")
            counted = f"{source}, item"
            for number, item in enumerate(self.items[source], 1):
                _claim_id(item, (counted, number), seen)

    def source(self) -> Source:
        digest = sha256()
        for source in sorted(_item_sources(self.design)):
            for item in self.items[source]:
                digest.update(_canonical(item))
            digest.update(b"\n")
        return Source(self.design, digest.hexdigest(), self.text, self.check_files)


def read_design(path: str | os.PathLike[str]) -> Submission:
    path = Path(path)
    text = _read_text(path)
    table = _parse_toml(text, path)

    files: dict[str, Path] = {}
    for holder in (table, *_tables(table.get("stages"))):
        if isinstance(holder.get("items"), str):
            file = path.parent / holder["items"]
            if files.setdefault(file.name, file) != file:
                raise Refused(f"{path}: two items files are both called {file.name}; rename one")
            holder["items"] = file.name  # the log holds no local path
    _inline(table, "protocol", path)
    for holder in _tables([table.get("critic")]):
        _inline(holder, "prompt", path)
    for holder in _tables(table.get("instruments")):
        _inline(holder, "prompt", path)
        _inline(holder, "system", path)

    try:
        design = msgspec.convert(table, Design)
    except msgspec.ValidationError as error:
        raise Refused(f"{path}: {_explain(str(error), table)}") from None
    check_design(design, str(path))
    seen: _Seen = {}
    items = {source: _read_items(files[source], design, seen) for source in _item_sources(design)}
    return Submission(design, items, str(path), text, hash_check_files(design.checks, path))


def _parse_toml(text: str, path: Path) -> dict[str, Any]:
    if deep := _DEEP_KEY.search(text):
        line = text.count("\n", 0, deep.end()) + 1
        raise Refused(f"{path}, line {line}: a dotted key passes the limit of {MAX_KEY_PARTS} parts")
    try:
        return tomllib.loads(text, parse_float=Decimal)
    except tomllib.TOMLDecodeError as error:
        raise Refused(f"{path}: not valid TOML: {error}") from None
    except RecursionError:
        raise Refused(f"{path}: its lists or tables are nested too deeply") from None
    except (ValueError, ArithmeticError):
        raise Refused(f"{path}: a number is too large to read") from None


def _item_sources(design: Design) -> list[str]:
    return list(dict.fromkeys(stage.items or design.items or "" for stage in design.stages))


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise Refused(f"{path}: larger than the limit of {MAX_TEXT_BYTES:,} bytes")
        if not path.is_file():  # a device or a pipe may never end
            raise Refused(f"{path}: not a plain file")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise Refused(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise Refused(f"{path}: byte {error.start} is not UTF-8; save the file as UTF-8") from None
    except ValueError:
        raise Refused(f"{str(path)!r} is not a file name") from None


def _tables(holder: object) -> list[dict[str, Any]]:
    members = holder.values() if isinstance(holder, dict) else holder if isinstance(holder, list) else ()
    return [member for member in members if isinstance(member, dict)]


def _inline(table: dict[str, Any], key: str, path: Path) -> None:
    if f"{key}_file" in table:
        if key in table:
            raise Refused(f"{path}: give `{key}` or `{key}_file`, not both")
        table[key] = _read_text(path.parent / str(table.pop(f"{key}_file")))


def _read_items(path: Path, design: Design, seen: _Seen) -> list[Item]:
    wanted = set(design.fact_fields())
    for instrument in design.instruments.values():
        wanted |= named_fields(instrument)
        if instrument.order:
            wanted -= {"A", "B"}
            wanted.update(instrument.arms or ())
    wanted.update(arm for condition in design.conditions.values() for arm in condition.arms or ())
    table = read_table(path, required=["id"], wanted=sorted(wanted - {"id"}))
    if not table.rows:
        raise Refused(f"{path.name}: it holds no items")
    counted = f"{path.name}, line"
    for row in table.rows:
        _claim_id(row.values, (counted, row.line), seen)
    return [row.values for row in table.rows]


def _claim_id(item: Item, place: tuple[str, int], seen: _Seen) -> None:
    """Ids are text from here on, so that 7 in JSON and 7 in a CSV are the same item."""
    given = item.get("id")
    name = str(given).strip() if type(given) in (str, int) else ""
    if not name or len(name) > MAX_ID_LENGTH or not name.isprintable():
        raise Refused(
            f"{place[0]} {place[1]}: `id` must be a whole number or one line of at most {MAX_ID_LENGTH} characters"
        )
    if name in seen:
        raise Refused(
            f"{place[0]} {place[1]}: duplicate item id {name!r}, first used at {seen[name][0]} {seen[name][1]}"
        )
    item["id"], seen[name] = name, place


def _explain(message: str, table: dict[str, Any]) -> str:
    """msgspec's message in the design's own terms. It writes `[...]` for a table's name, so that is looked up."""
    problem, _, location = message.partition(" - at ")
    place = location.rpartition("`$")[2].strip("`.")
    if "[...]" in place:
        place = _name_tables(place, message, table)
    if "matching regex" in problem:
        problem = "a name may hold only letters, digits, dots, dashes and underscores"
    elif unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem):
        guess = get_close_matches(unknown[1], _field_names(Part) - {unknown[1]}, n=1)
        problem = f"unknown key `{unknown[1]}`" + (f"; did you mean `{guess[0]}`?" if guess else "")
    elif missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        problem = f"`{missing[1]}` is required"
        if missing[1] in ("budget", "cap"):
            problem = 'there is no cap, and none is assumed: write [budget] and under it cap = "1.00"'
    return f"{place}: {problem}" if place else problem


def _name_tables(place: str, message: str, table: dict[str, Any]) -> str:
    section = place.partition("[...]")[0]
    for name, member in table.get(section, {}).items():
        try:
            msgspec.convert(table | {section: {name: member}}, Design)
        except msgspec.ValidationError as error:
            if str(error) == message:
                return place.replace("[...]", f".{name}", 1)
    return place


def _field_names(part: type[Part]) -> set[str]:
    return set(part.__struct_fields__).union(*map(_field_names, part.__subclasses__()))
