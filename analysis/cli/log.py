"""`earmark log`."""

import sys
from collections.abc import Iterator

import click
import msgspec
from msgspec import structs

from earmark.analysis.bundle.sources import open_chain
from earmark.analysis.cli.common import say, usual_options_and_rehearsal
from earmark.analysis.instruments.reasoning import split_reasoning
from earmark.analysis.text import inert
from earmark.ledger.errors import Refused
from earmark.ledger.format import events
from earmark.ledger.format.cells import read_cells
from earmark.ledger.format.chain import Chain, Entry
from earmark.ledger.money import usd

_CONTENT_FIELDS = ("answer", "reasoning", "probabilities", "detail", "output", "evidence")
_UNSHOWN_FIELDS = {*_CONTENT_FIELDS, "envelope", "registration", "token", "scores"}


@click.command("log")
@click.argument("source", metavar="ID|BUNDLE", type=click.Path(readable=False))
@click.option("--kind", multiple=True, type=click.Choice(list(events.KINDS)), metavar="KIND", help="Only this kind.")
@click.option("--cell", metavar="CELL", help="Only this cell's events, with its prompt and replies.")
@click.option("--attempt", type=int, metavar="N", help="Only this attempt's events, with its prompt and reply.")
@usual_options_and_rehearsal
def log(
    source: str, kind: tuple[str, ...], cell: str | None, attempt: int | None, ledger: str | None, as_json: bool
) -> None:
    """Print an experiment's events, oldest first."""
    with open_chain(source, ledger) as chain:
        whole = cell is None and attempt is None
        chosen = ((entry, {}) for entry in chain.entries()) if whole else _trail(chain, cell, attempt)
        separator = b"[\n"
        for entry, texts in chosen:
            if kind and entry.kind not in kind:
                continue
            if as_json:
                line = {"seq": entry.seq, "at": entry.at, "kind": entry.kind, "hash": entry.hash.hex()}
                sys.stdout.buffer.write(
                    separator + msgspec.json.encode(line | {"body": msgspec.Raw(entry.body)} | texts)
                )
                separator = b",\n"
                continue
            # `say` would flush at every line.
            print(inert(f"{entry.seq:>6}  {entry.at}  {entry.kind:<13} {_describe(entry)}"))
            for name, text in _reasoning_apart(texts).items():
                say("\n".join(f"{'':8}{line}" for line in [f"{name}:", *(f"| {one}" for one in text.split("\n"))]))
        if as_json:
            sys.stdout.buffer.write(b"[]\n" if separator == b"[\n" else b"\n]\n")


def _reasoning_apart(texts: dict[str, str]) -> dict[str, str]:
    """Some servers leave it in the answer."""
    reasoning, answer = split_reasoning(texts.get("answer", ""))
    if not reasoning:
        return texts
    return texts | {"answer": answer, "reasoning": "\n".join(filter(None, (texts.get("reasoning"), reasoning)))}


def _trail(chain: Chain, cell: str | None, attempt: int | None) -> Iterator[tuple[Entry, dict[str, str]]]:
    """The events of the chosen attempts, each with the texts that it names."""
    prompts: dict[str | None, events.Ref] = {}
    numbers = set()
    for entry in chain.entries():
        event = entry.event
        if isinstance(event, events.Frozen | events.Amended):
            prompts |= {one.id: one.prompt for one in read_cells(chain, event.registration)}
        elif isinstance(event, events.Reserved) and event.reason == "call":
            if event.attempt == attempt or (cell is not None and event.cell == cell):
                numbers.add(event.attempt)
                logged = event.gateway.request if event.gateway else event.prompt and event.prompt.messages
                sent = chain.content(logged, entry.seq) if logged else chain.content(prompts[event.cell])
                yield entry, {"prompt": "(withheld)" if sent is None else prompt_text(sent.text)}
        elif getattr(event, "attempt", None) in numbers:
            named = {
                name: chain.content(ref, entry.seq) for name in _CONTENT_FIELDS if (ref := getattr(event, name, None))
            }
            yield entry, {name: "(withheld)" if content is None else content.text for name, content in named.items()}
    if not numbers:
        raise Refused(f"{chain.id} has no attempt {f'at cell {cell}' if cell else attempt}")


def prompt_text(stored: str) -> str:
    messages = msgspec.json.decode(stored)
    return "\n".join(f"[{m['role']}] {m['content']}" for m in messages) if isinstance(messages, list) else stored


def _describe(entry: Entry) -> str:
    if isinstance(entry.event, events.Frozen):
        runner = entry.event.registration.runner
        return f"digest={entry.hash.hex()} runner={runner.version}+{runner.source_hash[:12]}"
    parts = []
    for name, value in structs.asdict(entry.event).items():
        if name in _UNSHOWN_FIELDS or value is None or value in ((), {}, ""):
            continue
        if name in ("amount", "cost"):
            parts.append(f"{name}={usd(value)}")
        else:
            plain = isinstance(value, str) and value.isprintable() and " " not in value
            parts.append(f"{name}={value if plain else msgspec.json.encode(value).decode()}")
    return " ".join(parts)
