"""Changes to a sample's files whose effect on the report is known. Files are a dict from name to content."""

import gzip
import re
from typing import NamedTuple

_LOG = re.compile(r"(?<!meta)\.(jsonl?|log)\Z")
_OUTPUT = re.compile(r"(output|stream|exec|run|stdout)\.\w+\Z")


class Change(NamedTuple):
    name: str
    files: dict[str, bytes]
    # Whether the changed files still show anything that was lost. A log that ends early can look like a shorter run.
    shows_loss: bool = True


def changes(files, rng):
    def edit(name, edits, *, shows_loss=True):
        return Change(name, {path: data for path, data in (files | edits).items() if data is not None}, shows_loss)

    logs = [name for name, data in files.items() if data and _LOG.search(name)]
    by_line = [name for name in logs if name.endswith(".jsonl") and "subagent-artifacts" not in name]
    if len(by_line) > 1:
        yield edit("all in one file", dict.fromkeys(by_line) | {"all.jsonl": b"".join(map(files.get, by_line))})
    for name in logs:
        data, (stem, _, suffix) = files[name], name.rpartition(".")
        lines = data.splitlines(keepends=True)
        yield edit(f"{name} also in another stage", {f"other/{name}": data})
        yield edit(f"{name} dropped", {name: None}, shows_loss=False)
        yield edit(f"{name} with a BOM and CRLF", {name: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")})
        yield edit(f"{name} gzipped", {name: None, f"{name}.gz": gzip.compress(data)})
        if _OUTPUT.search(name):
            yield edit(f"{name} emptied", {name: b""})
            prefixed = b"".join(b"agent-1  | " + line for line in lines)
            yield edit(f"{name} with a prefix", {name: None, f"{stem}.log": prefixed})
        size = rng.randrange(1, len(data))
        if b"\n" not in data[size - 1 : size + 1]:
            yield edit(f"{name} cut at byte {size}", {name: data[:size]})
        if name in by_line and len(lines) > 1:
            count = rng.randrange(1, len(lines))
            start, rest = b"".join(lines[:count]), b"".join(lines[count:])
            yield edit(f"{name} also up to line {count}", {f"older/{name}": start})
            yield edit(f"{name} written twice", {name: data + data})
            yield edit(f"{name} split after line {count}", {name: start, f"{stem}.2.{suffix}": rest})
            yield edit(f"{name} cut after line {count}", {name: start}, shows_loss=False)
