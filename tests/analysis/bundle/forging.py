"""Edits to a bundle by someone who knows the format, and mends every checksum afterwards."""

import hashlib
import json

from earmark.analysis.bundle.files import pretty


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def read_events(folder):
    return [json.loads(line) for line in (folder / "events.jsonl").read_bytes().splitlines()]


def edit_manifest(folder, **changes):
    manifest = json.loads((folder / "bundle.json").read_bytes()) | changes
    (folder / "bundle.json").write_text(json.dumps(manifest, indent=2) + "\n")


def claim_software(folder, **entries):
    """Mends the descriptions too, which give the manifest's size and hash. None removes an entry."""
    software = json.loads((folder / "bundle.json").read_bytes())["software"] | entries
    edit_manifest(folder, software={name: value for name, value in software.items() if value is not None})
    mend_descriptions(folder)


def mend_descriptions(folder):
    present = files(folder)
    package, crate = (json.loads(present[name]) for name in ("datapackage.json", "ro-crate-metadata.json"))
    for resource in package["resources"]:
        if (data := present.get(resource["path"])) is not None:
            resource |= {"bytes": len(data), "hash": f"sha256:{hashlib.sha256(data).hexdigest()}"}
    for part in crate["@graph"]:
        if part["@id"] in present and "contentSize" in part:
            part["contentSize"] = str(len(present[part["@id"]]))
    for name, value in (("datapackage.json", package), ("ro-crate-metadata.json", crate)):
        (folder / name).write_bytes(pretty(value))
    mend_sums(folder)


def mend_sums(folder):
    listed = sorted((name, data) for name, data in files(folder).items() if not name.startswith("SHA256SUMS"))
    (folder / "SHA256SUMS").write_text(
        "".join(f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in listed)
    )


def rechain(folder, events):
    """A body given as a string is written as it stands."""
    name, head, lines = json.loads((folder / "bundle.json").read_bytes())["id"], bytes(32), []
    for number, event in enumerate(events, 1):
        kind, at, body = event["kind"], event["at"], event["body"]
        body = body if isinstance(body, str) else json.dumps(body, separators=(",", ":"), ensure_ascii=False)
        head = hashlib.sha256(head + f"{name}\n{kind}\n{at}\n{body}".encode()).digest()
        lines.append(f'{{"event":{number},"kind":"{kind}","at":"{at}","hash":"{head.hex()}","body":{body}}}\n')
    (folder / "events.jsonl").write_bytes("".join(lines).encode())
    edit_manifest(folder, events=len(events), head=head.hex())
    mend_sums(folder)
