"""Claude Code's and Codex's sessions, made of real records with new ids, figures and text.

The fields of a record decide how fast ccusage reads it, so these are not written from scratch.
"""

import json
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.material import RESPONSES, Material, Spend, lines, total

_SAMPLES = Path(__file__).parents[1] / "tests/fixtures/agents"


def claude(m: Material) -> tuple[str, bytes]:
    sample, session, started = _sample("claude-both/projects/*/*.jsonl"), m.uuid(), m.epoch()
    answer, state, parts = _first(sample, "assistant"), _first(sample, "cost-state"), []
    result = next(record for record in sample if "toolUseResult" in record)

    def add(record: dict[str, Any], message: dict[str, Any], **fields: Any) -> None:
        identity = {"uuid": m.uuid(), "timestamp": m.now(), "sessionId": session}
        parts.append(record | identity | fields | {"message": record["message"] | message})

    for _ in range(RESPONSES):
        spent, call, request, output = m.spend(), m.token("toolu"), m.token("req"), m.text(900)
        names = "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"
        writes = {"ephemeral_1h_input_tokens": 0, "ephemeral_5m_input_tokens": spent.cache_write}
        usage = answer["message"]["usage"] | dict(zip(names, spent, strict=False), cache_creation=writes)
        message = {"id": m.token("msg"), "usage": usage}
        use = {"type": "tool_use", "id": call, "name": "Bash", "input": {"command": m.text(200)}}
        for block in ({"type": "text", "text": m.text(200)}, use):
            add(answer, message | {"content": [block]}, requestId=request)
        content = [{"tool_use_id": call, "type": "tool_result", "content": output}]
        add(result, {"content": content}, toolUseResult=result["toolUseResult"] | {"stdout": output})
    spent = total(m.ledger[-RESPONSES:])
    totals = "inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens", "costUSD"
    models = {answer["message"]["model"]: dict(zip(totals, spent, strict=True))}
    ending = state | {"sessionId": session, "totalCostUSD": spent.cost, "startTime": started, "modelUsage": models}
    return f"projects/-srv-demo/{session}.jsonl", lines(*parts, ending)


def codex(m: Material) -> tuple[str, bytes]:
    sample, thread, first, parts = _sample("codex-both/sessions/*/*/*/*.jsonl"), m.uuid(), len(m.ledger), []

    def add(kind: str, **payload: Any) -> None:
        record = _first(sample, kind)
        parts.append(record | {"timestamp": m.now(), "payload": record["payload"] | payload})

    add("session_meta", id=thread, session_id=thread, timestamp=m.now())
    add("task_started")
    add("turn_context")
    for _ in range(RESPONSES):
        last, so_far = _codex_counts(m.spend(cache_writes=False)), _codex_counts(total(m.ledger[first:]))
        call, text, output = m.token("call"), m.text(200), m.text(900)
        add("item_completed", item={"type": "AgentMessage", "content": [{"type": "Text", "text": text}]})
        add("message", role="assistant", content=[{"type": "output_text", "text": text}])
        add("function_call", call_id=call, arguments=json.dumps({"cmd": m.text(200)}))
        add("token_usage_record", thread_id=thread, response_id=m.token("resp"), usage=last, thread_token_usage=so_far)
        add("item_completed", item={"type": "CommandExecution", "id": call, "aggregated_output": output})
        add("function_call_output", call_id=call, output=output)
        info = {"total_token_usage": so_far, "last_token_usage": last}
        add("token_count", info=_first(sample, "token_count")["payload"]["info"] | info)
    add("task_complete")
    return f"sessions/2026/07/19/rollout-2026-07-19T12-00-00-{thread}.jsonl", lines(*parts)


def _codex_counts(spent: Spend) -> dict[str, int]:
    prompt = {"input_tokens": spent.prompt, "cached_input_tokens": spent.cache_read, "cache_write_input_tokens": 0}
    output = {"output_tokens": spent.output, "reasoning_output_tokens": 0}
    return prompt | output | {"total_tokens": spent.prompt + spent.output}


@cache
def _sample(pattern: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in min(_SAMPLES.glob(pattern)).read_bytes().splitlines()]


def _first(sample: list[dict[str, Any]], kind: str) -> dict[str, Any]:
    return next(record for record in sample if kind in (record["type"], record.get("payload", {}).get("type")))
