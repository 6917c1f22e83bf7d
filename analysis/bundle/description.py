"""A bundle described for people, as a Frictionless Data Package and as an RO-Crate. Every date comes from an event."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote

from earmark.analysis.bundle.checksums import Checksum
from earmark.analysis.bundle.files import (
    CONTENT_FILES,
    DATABASE,
    EVENTS,
    MANIFEST,
    OVERVIEW,
    READINGS,
    RESULTS,
    SCORES,
    SPEND,
    SUMS,
    VERDICTS,
    Manifest,
    pretty,
)
from earmark.analysis.bundle.results import COLUMNS, columns_of
from earmark.analysis.state.pilots import earlier_pilots
from earmark.analysis.state.replay import Replay
from earmark.analysis.text import counted
from earmark.ledger.format.events import Closed
from earmark.ledger.money import usd
from earmark.ledger.rules.experiment import Experiment

README = "README.md"
PACKAGE = "datapackage.json"
CRATE = "ro-crate-metadata.json"
DESCRIPTIONS = (README, PACKAGE, CRATE)

NOT_PROVED = (
    "that a provider sent these replies or bills: providers sign nothing, so whoever holds a ledger can invent one",
    "that the times are true, or that the log was not made afresh or cut short, beyond a digest, signature or "
    "timestamp that you check against another source",
    "that this was the only run: other experiments and calls made outside earmark leave no trace here",
    "that the design is sound, or that the judges are right",
)

_PURPOSES = {
    MANIFEST: "Which experiment this is, where its chain ends, and what was withheld",
    EVENTS: "Every event, each bound by hash to all before it",
    CONTENT_FILES["facts"]: "The cells, and each item's covariates and lengths",
    CONTENT_FILES["protocol"]: "The protocol",
    CONTENT_FILES["wording"]: "The prompt templates",
    CONTENT_FILES["materials"]: "The items",
    CONTENT_FILES["prompts"]: "The messages of each request",
    CONTENT_FILES["briefs"]: "What the critic was sent",
    CONTENT_FILES["answers"]: "The text of each reply",
    CONTENT_FILES["reasoning"]: "The reasoning that came with replies",
    READINGS: "What was read from each answer that is left out",
    RESULTS: "The registered figures and verdicts, and the spend, as numbers",
    OVERVIEW: "Who answered, the spend and the counts of cells, for `earmark diff`",
    SCORES: "One row for each score, with a reason where it is missing",
    SPEND: "One row for each attempt, in US dollars",
    VERDICTS: "The outcome of each registered rule",
    DATABASE: "The projections, for Datasette or any SQLite client",
    README: "How to check this bundle",
    "design": "The design, as frozen or amended",
    "report": "The report",
}
_MEDIA_TYPES = {
    "csv": "text/csv",
    "html": "text/html",
    "json": "application/json",
    "jsonl": "application/x-ndjson",
    "md": "text/markdown",
    "sqlite": "application/vnd.sqlite3",
    "svg": "image/svg+xml",
}
_COLUMN_TYPES = {
    **dict.fromkeys(("pass", "attempt", "strength"), "integer"),
    **dict.fromkeys(("reserved", "added", "released", "committed"), "number"),
}
# Spelled out, since `str.isprintable` changes with each Python's version of Unicode.
_UNSEEN = re.compile(r"[\x00-\x1f\x7f-\x9f\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\ud800-\udfff\ufeff]")


def write_descriptions(replay: Replay, manifest: Manifest, files: Mapping[str, Checksum], folder: Path) -> None:
    """`files` are the log and what is derived from it."""
    experiment = replay.experiment
    (folder / README).write_bytes(_readme(experiment, manifest, files).encode())
    files = dict(sorted({**files, README: Checksum.of(folder / README)}.items()))
    (folder / PACKAGE).write_bytes(pretty(_package(experiment, manifest, files)))
    (folder / CRATE).write_bytes(pretty(_crate(experiment, manifest, files)))


def cautions(manifest: Manifest, *, simulated: bool) -> list[str]:
    """What a reader must know before using the bundle."""
    notes = ["SIMULATED: the replies and bills came from the simulated marketplace."] if simulated else []
    if not manifest.closed:
        notes.append("The experiment is not closed, so calls and amendments may follow this export.")
    if manifest.withheld:
        replays = (
            "the spend replays, but the scores do not" if "answers" in manifest.withheld else "spend and scores replay"
        )
        notes.append(f"Withheld: {', '.join(manifest.withheld)}. Their hashes remain, and {replays}.")
    if manifest.readings:
        notes.append(
            f"Left out, since they may quote what is withheld: {counted(manifest.readings, 'answer')}. "
            f"Any scores from them are as {READINGS} states, and are taken on trust."
        )
    if not manifest.gateway_requests:
        notes.append(
            "The gateway's requests, or the prompts that show generated text, are left out, since they may repeat "
            "earlier answers and reasoning."
        )
    return notes


def _summary(experiment: Experiment, manifest: Manifest) -> str:
    spend = f"It committed {usd(experiment.spend.committed)} under a cap of {usd(experiment.limits.cap)}."
    opening = f"The log of the LLM-judge experiment {manifest.id}, with the scores and spend that replay from it."
    return " ".join([opening, spend, *cautions(manifest, simulated=experiment.simulated)])


def _readme(experiment: Experiment, manifest: Manifest, files: Mapping[str, Checksum]) -> str:
    design, frozen = experiment.design, experiment.history[0]
    anchors = [("Frozen", frozen), *(("Closed", e) for e in experiment.history if isinstance(e.event, Closed))]
    listed = dict.fromkeys(name if name in _PURPOSES else f"{name.partition('/')[0]}/" for name in sorted(files))
    credit = [("Authors", "; ".join(design.authors)), ("Licence", design.license or "none is given")]
    lines = [
        f"# {_plain(design.title or design.id)}\n",
        f"{_summary(experiment, manifest)}\n",
        *(f"- {label}: {_plain(value)}" for label, value in credit if value),
        *(f"- {label} at {entry.at}, with digest `{entry.hash.hex()}`" for label, entry in anchors),
        *(f"- Earlier pilot {_plain(one.describe(None))}" for one in earlier_pilots(experiment)),
        f"- Ends at {experiment.last_at}, after {manifest.events:,} events, with digest `{manifest.head}`",
        "\n## How to check it\n",
        "With earmark installed, in this folder and with no network:\n",
        "    earmark verify . --expect DIGEST",
        *(["    earmark verify . --key AUTHOR.pub.pem"] if manifest.signer else []),
        f"\nTake {'the digest and the key' if manifest.signer else 'the digest'} from where the authors posted it, "
        "and not from this bundle. `earmark audit .`, `earmark scores .` and `earmark log .` read it too.",
        f"Without earmark, `sha256sum -c {SUMS}` checks that no file is damaged.\n",
        "A pass does not prove:\n",
        *(f"- {limit}" for limit in NOT_PROVED),
        "\n## Files\n",
        "| File | Holds |\n|---|---|",
        *(f"| `{name}` | {_purpose(name)} |" for name in listed),
        "\nRaw responses, providers' error messages, full addresses and evidence from bills are never exported.\n",
    ]
    return "\n".join(lines)


def _plain(text: str) -> str:
    """One line of Markdown that stays text."""
    line = " ".join(_UNSEEN.sub(" ", text).split())
    return re.sub(r"[\\`*_\[\]<>&#|~!]", r"\\\g<0>", line)


def _purpose(name: str) -> str:
    return _PURPOSES.get(name) or _PURPOSES.get(name.partition("/")[0], "")


def _media_type(name: str) -> str:
    return _MEDIA_TYPES.get(PurePosixPath(name).suffix[1:], "application/octet-stream")


def _package(experiment: Experiment, manifest: Manifest, files: Mapping[str, Checksum]) -> dict[str, Any]:
    design = experiment.design
    package: dict[str, Any] = {
        "name": manifest.id.lower(),
        "id": manifest.head,
        "title": design.title or design.id,
        "description": _plain(_summary(experiment, manifest)),
        "created": experiment.last_at,
    }
    if design.authors:
        package["contributors"] = [{"title": author, "role": "author"} for author in design.authors]
    if design.license:
        # The standard wants an identifier or a URL, and a design may give a sentence.
        name = design.license if re.fullmatch(r"[\w.-]+", design.license, re.ASCII) else "other"
        package["licenses"] = [{"name": name, "title": design.license}]
    return package | {"resources": [_resource(name, checksum, experiment) for name, checksum in files.items()]}


def _resource(name: str, checksum: Checksum, experiment: Experiment) -> dict[str, Any]:
    resource: dict[str, Any] = {
        "name": re.sub(r"[^a-z0-9._-]", "-", name.lower().removesuffix(".csv")),
        "type": "table" if name in COLUMNS else "file",
        "path": name,
        "description": _purpose(name),
        "format": PurePosixPath(name).suffix[1:],
        "mediatype": _media_type(name),
        "bytes": checksum.size,
        "hash": f"sha256:{checksum.sha256}",
    }
    if name in COLUMNS:
        fields = [
            {"name": column, "type": _COLUMN_TYPES.get(column, "string")} for column in columns_of(name, experiment)
        ]
        dialect = {"delimiter": ",", "quoteChar": '"', "doubleQuote": True, "header": True}
        resource |= {"encoding": "utf-8", "dialect": dialect, "schema": {"fields": fields}}
    return resource


def _crate(experiment: Experiment, manifest: Manifest, files: Mapping[str, Checksum]) -> dict[str, Any]:
    design = experiment.design
    authors = [{"@id": f"#author-{n}", "@type": "Person", "name": name} for n, name in enumerate(design.authors, 1)]
    parts = [
        {
            "@id": quote(name),
            "@type": "File",
            "name": name,
            "description": _purpose(name),
            "encodingFormat": _media_type(name),
            "contentSize": str(checksum.size),
        }
        for name, checksum in files.items()
    ]
    root = {
        "@id": "./",
        "@type": "Dataset",
        "identifier": manifest.head,
        "name": design.title or design.id,
        "description": _summary(experiment, manifest),
        "dateCreated": experiment.history[0].at,
        "datePublished": experiment.last_at,
        "license": design.license or "No licence is given.",
        "author": [{"@id": author["@id"]} for author in authors],
        "hasPart": [{"@id": part["@id"]} for part in parts],
    }
    descriptor = {
        "@id": CRATE,
        "@type": "CreativeWork",
        "conformsTo": {"@id": "https://w3id.org/ro/crate/1.1"},
        "about": {"@id": "./"},
    }
    return {"@context": "https://w3id.org/ro/crate/1.1/context", "@graph": [descriptor, root, *authors, *parts]}
