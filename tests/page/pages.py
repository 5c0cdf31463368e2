"""Pages as the CLI makes them, and logs to make them from."""

import json
from functools import partial

from runcost_action.count.api import count, read_sources
from runcost_action.files.listing import Source
from runcost_action.page.document import render_page
from runcost_action.page.live import LivePage
from runcost_action.runs.choosing import Selection
from tests.logs import FIXTURES, answer

TWO_STEPS = FIXTURES / "acp/factory-two-steps.jsonl"
TWO_STEPS_LINES = TWO_STEPS.read_bytes().splitlines(keepends=True)

strictly = partial(count, allow_partial=False, estimate_missing_cost=False)


def render(path, title="Run cost"):
    reading = read_sources([Source(str(path))], Selection())
    return render_page(strictly(reading), reading, title)


def follow(path, count=strictly):
    return LivePage([Source(str(path))], Selection(), count, "Run cost")


def append(path, *records):
    with path.open("ab") as stream:
        stream.writelines(r if isinstance(r, bytes) else json.dumps(r).encode() + b"\n" for r in records)


def said(entry_id, text, **fields):
    entry = answer(entry_id, **fields)
    entry["message"]["content"] = [{"type": "text", "text": text}]
    return entry


def factory_step(*chunks, name="build", prompt="Go.", **finish):
    payloads = [
        {"_tag": "AgentStepStarted", "name": name, "agent": "claude", "model": name, "prompt": prompt},
        *({"_tag": "AgentChunk", "chunkType": chunk["type"], "chunk": chunk} for chunk in chunks),
        {"_tag": "AgentStepFinished", "outcome": "completed", "cost": {"amount": 1, "currency": "USD"}} | finish,
    ]
    return [
        {"runId": "run-1", "seq": seq, "ts": seq, "payload": {"stepId": "step-0"} | payload}
        for seq, payload in enumerate(payloads)
    ]
