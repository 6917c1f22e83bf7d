"""A design file and the materials that it names, read into one value that needs no folder."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from decimal import Decimal
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from earmark.ledger.design import Design, Part
from earmark.ledger.design.check_files import CheckFiles, hash_check_files
from earmark.ledger.design.explain import explain
from earmark.ledger.design.item_tables import ItemIds, read_item_tables
from earmark.ledger.design.model import Source
from earmark.ledger.design.stored_items import Item as Item
from earmark.ledger.design.stored_items import StoredItems
from earmark.ledger.design.validation import check_design
from earmark.ledger.design.written import written
from earmark.ledger.errors import Refused
from earmark.ledger.tables.json_rows import BadValue
from earmark.ledger.tables.objects import plain

MAX_TEXT_BYTES = 4_000_000
MAX_KEY_PARTS = 64
UNNAMED = "the design"
IN_MEMORY = "items"  # in place of a file's name

# tomllib's time and memory grow with the square of a dotted key's parts.
_DEEP_KEY = re.compile(
    rf"""(?:^|[\[{{,])[ \t]*+(?:(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){{{MAX_KEY_PARTS}}}""",
    re.MULTILINE,
)
_canonical = msgspec.json.Encoder(decimal_format="number", order="sorted").encode


class Submission(Struct, frozen=True, forbid_unknown_fields=True):
    design: Design
    items: dict[str, Sequence[Item]] = {}  # by the file names that the design uses
    name: str = UNNAMED  # for messages
    text: str = ""  # the file as written
    check_files: CheckFiles = {}
    integer_ids: bool = False  # every id was a whole number before it was made text

    def check(self) -> None:
        check_design(self.design, self.name)
        ids = ItemIds()
        for source in _item_sources(self.design):
            if Path(source).name != source:
                raise Refused(f"{self.name}: `items` must be a bare name here, not a path")
            if not self.items.get(source):
                raise Refused(f"{source}: it holds no items")
            counted, items = f"{source}, item", self.items[source]
            with_ids = ({"id": name} for name in items.ids) if isinstance(items, StoredItems) else items
            for number, item in enumerate(with_ids, 1):
                ids.claim(item, item.get("id"), counted, number)
        if self.items and ids.all_integers:
            msgspec.structs.force_setattr(self, "integer_ids", True)

    def source(self) -> Source:
        digest = sha256()
        for source in sorted(_item_sources(self.design)):
            for item in self.items[source]:
                digest.update(_canonical(item))
            digest.update(b"\n")
        return Source(self.design, digest.hexdigest(), self.text, self.check_files)


GivenDesign = str | os.PathLike[str] | Mapping[str, Any] | Design | Submission
"""A design file's path, or the design itself."""


def path_of(design: GivenDesign) -> Path:
    """A design made in Python stands in the current folder: its files, checks and receipt are there."""
    if isinstance(design, str | os.PathLike):
        return Path(design)
    if isinstance(design, Submission) and design.text:
        return Path(design.name)
    return Path(UNNAMED)


def read_design(design: GivenDesign, items: object = None) -> Submission:
    """Load and check a design. `items` replace its own: a file's path, a list of dicts, a data frame or a dataset."""
    if isinstance(design, Submission):
        if items is not None:
            raise Refused(f"{design.name} has been read with its items already; give `items` to read_design")
        return design
    if not isinstance(design, str | os.PathLike | Mapping | Design):
        raise Refused(f"a design is a file's path, a dict or an earmark.Design, not a {type(design).__name__}")
    path = path_of(design)
    text = _read_text(path) if isinstance(design, str | os.PathLike) else ""
    table = _parse_toml(text, path) if isinstance(design, str | os.PathLike) else _as_table(design, "")
    sources = _name_sources(table, path, items)
    _inline(table, "protocol", path)
    for holder in _tables([table.get("critic")]):
        _inline(holder, "prompt", path)
    for holder in _tables(table.get("instruments")):
        _inline(holder, "prompt", path)
        _inline(holder, "system", path)
        _split_messages(holder, path)

    try:
        typed = msgspec.convert(table, Design)
    except msgspec.ValidationError as error:
        raise Refused(f"{path}: {explain(str(error), table)}") from None
    check_design(typed, str(path))
    if items is not None and typed.items not in _item_sources(typed):
        raise Refused(f"{path}: no stage would use the `items` that were given")
    rows, integer_ids = read_item_tables(typed, {name: sources[name] for name in _item_sources(typed)})
    return Submission(typed, rows, str(path), text, hash_check_files(typed.checks, path), integer_ids and bool(rows))


def _as_table(value: Any, place: str, depth: int = 1) -> Any:
    """A copy, as TOML would give it. TOML has no None, so such a key is left out."""
    if depth > MAX_KEY_PARTS:
        raise Refused(f"{UNNAMED}: its lists or tables are nested too deeply")
    if isinstance(value, Part):
        value = written(value)
    if isinstance(value, Mapping):
        holds_items = re.fullmatch(r"|stages\[[0-9]+\]", place)
        return {
            str(key): member
            if holds_items and key == "items"
            else _as_table(member, f"{place}.{key}".lstrip("."), depth + 1)
            for key, member in value.items()
            if member is not None
        }
    if isinstance(value, list | tuple):
        return [_as_table(member, f"{place}[{index}]", depth + 1) for index, member in enumerate(value)]
    try:
        if (converted := plain(value)) is None:
            raise BadValue(f"{value} is no value")
    except BadValue as error:
        raise Refused(f"{UNNAMED}: {place}: {error}") from None
    return converted


def _name_sources(table: dict[str, Any], path: Path, items: object) -> dict[str, object]:
    """Each `items` becomes a bare name, since the log holds no local path. Gives the file or rows of each name."""
    sources: dict[str, object] = {}
    for number, holder in enumerate((table, *_tables(table.get("stages")))):
        own = holder.get("items")
        replaced = holder is table and items is not None
        if (given := items if replaced else own) is None:
            continue
        if isinstance(given, str | os.PathLike):
            given = Path(given) if replaced else path.parent / given
            name = given.name
        else:
            name = next(
                (name for name, rows in sources.items() if rows is given), IN_MEMORY + f"-{number}" * bool(number)
            )
        if replaced and isinstance(own, str):  # stages may name that file too
            for stage in _tables(table.get("stages")):
                if isinstance(stage.get("items"), str) and stage["items"] == own:
                    del stage["items"]
        if (first := sources.setdefault(name, given)) is not given and not (isinstance(first, Path) and first == given):
            raise Refused(f"{path}: two items files are both called {name}; rename one")
        holder["items"] = name
    return sources


def _split_messages(instrument: dict[str, Any], path: Path) -> None:
    """Of a prompt that is a list of messages, the last is the `prompt`, and those before it are `messages`."""
    if isinstance(instrument.get("prompt"), list) and "messages" not in instrument:
        instrument["messages"] = instrument.pop("prompt")
    messages = instrument.get("messages")
    if "prompt" not in instrument and isinstance(messages, list) and messages:
        match messages.pop():
            case {"role": "user", "content": content, **others} if not others:
                instrument["prompt"] = content
            case _:
                raise Refused(f'{path}: the last message of a prompt must be {{ role = "user", content = "..." }}')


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
