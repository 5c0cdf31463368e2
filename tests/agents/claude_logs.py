"""Builders for small Claude Code logs. Every response has 10 input tokens unless told otherwise."""

from tests.logs import at

SONNET, OPUS, HAIKU = "claude-sonnet-4-6", "claude-opus-4-6", "claude-haiku-4-5"
NEW, OLD = "2.1.358", "2.1.240"


def message(key, output=50, fresh=10, model=SONNET, stop="end_turn", content=(), **usage):
    usage = {"input_tokens": fresh, "output_tokens": output} | usage
    return {"id": key, "role": "assistant", "model": model, "stop_reason": stop, "content": content, "usage": usage}


def line(key, second=1, session="s", fields=(), **counts):
    """A transcript's assistant line."""
    record = {"type": "assistant", "sessionId": session, "timestamp": at(second), "message": message(key, **counts)}
    return record | dict(fields)


def subagent_line(key, second, agent="a1", **counts):
    return line(key, second, fields={"isSidechain": True, "agentId": agent}, **counts)


def progress(key, second, agent="a1", **counts):
    """A subagent's line as its parent's transcript repeats it."""
    data = {"type": "agent_progress", "agentId": agent, "message": line(key, second, **counts)}
    return {"type": "progress", "sessionId": "s", "timestamp": at(second), "data": data}


def prompt(content, second):
    return {"type": "user", "sessionId": "s", "timestamp": at(second), "message": {"role": "user", "content": content}}


def spent(fresh, output, cost, model=SONNET):
    return {model: {"inputTokens": fresh, "outputTokens": output, "costUSD": cost}}


def _cost(models):
    return sum(model["costUSD"] for model in models.values())


def cost_state(models, session="s", family=1000):
    record = {"type": "cost-state", "sessionId": session, "startTime": family}
    return record | {"totalCostUSD": _cost(models), "modelUsage": models}


def init(version=NEW, session="s"):
    return {"type": "system", "subtype": "init", "session_id": session, "model": SONNET, "claude_code_version": version}


def event(key, second=1, session="s", **counts):
    """Output's assistant record, whose output count is a placeholder."""
    placeholder = message(key, output=1, stop=None, **counts)
    return {"type": "assistant", "session_id": session, "timestamp": at(second), "message": placeholder}


def result(models, turn=(10, 50), session="s", **fields):
    usage = {"input_tokens": turn[0], "output_tokens": turn[1]}
    record = {"type": "result", "subtype": "success", "session_id": session, "usage": usage}
    return record | {"total_cost_usd": _cost(models), "modelUsage": models} | fields
