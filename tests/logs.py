"""Sample logs, and builders for small Pi sessions."""

import json
import zipfile
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures"
TWO_RUNS = FIXTURES / "patchmill/two-runs"


def cases(folder):
    """The names of the samples in a fixture folder. Each has its true totals in `<name>.expected.json`."""
    return sorted(path.name.removesuffix(".expected.json") for path in (FIXTURES / folder).glob("*.expected.json"))


def expected(folder, case):
    return json.loads((FIXTURES / folder / f"{case}.expected.json").read_text(encoding="utf-8"))


def write_log(path, *records):
    """Records are dicts, or bytes to be written as they are."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(r if isinstance(r, bytes) else json.dumps(r).encode() + b"\n" for r in records))
    return path


def zip_of(folder, target):
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(folder.rglob("*")):
            archive.write(path, path.relative_to(folder))
    return target


def codes(report):
    return [notice.code for notice in report.notices]


def at(second):
    return f"2026-07-19T12:{second // 60:02}:{second % 60:02}.000Z"


def header(second=0, **fields):
    return {"type": "session", "version": 3, "id": f"session-{second}", "timestamp": at(second), "cwd": "/w"} | fields


def usage(cost=0.5, **counts):
    return {"input": 100, "cacheRead": 20, "cacheWrite": 3, "output": 10, "cost": {"total": cost}} | counts


def answer(entry_id, second=1, model="gpt-5.5", cost=0.5, parent=None, stop="stop", **counts):
    message = {"role": "assistant", "model": model, "usage": usage(cost, **counts), "stopReason": stop}
    return {"type": "message", "id": entry_id, "parentId": parent, "timestamp": at(second), "message": message}
