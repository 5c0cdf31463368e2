"""The agents that run-cost reads, and what is known of each without importing it."""

import os
from collections.abc import Mapping
from typing import NamedTuple

SQLITE_FILE = "<sqlite>"  # A marker that every SQLite database has.


class Home(NamedTuple):
    """Where an agent keeps its logs: in `logs`, under the folder that `variable` names, or else under `default`."""

    variable: str
    default: str  # Relative to the user's home.
    logs: str  # A glob. It must not match the agent's settings or credentials.


class Registration(NamedTuple):
    """`module` is agents/<module>.py, or a folder with an agent.py. It is imported when one of its markers is seen.

    `markers` is a list with commas. "sessionID" marks a record with that key, and "type=init" one with that value.
    "type=result usage.credits" needs both, and the second is a key inside `usage`. Only a marker's first word is
    looked up for every record, so put the rarest first.
    """

    module: str
    markers: str
    homes: tuple[Home, ...] = ()


# A record goes to the first agent that recognises it, so one that imitates another's output comes before it.
# Where two agents record one session equally well, the earlier one is used.
AGENTS = (
    Registration(
        "droid",
        "type=session_start id, type=agent_turn_outcome, type=message message.modelId, "
        "type=message message.interactionMode, type=message message.visibility, tokenUsage, "
        "reasoning_effort subtype=init, type=completion finalText, type=result usage.factory_credits, "
        "toolId messageId, type=message role text timestamp, type=reasoning text session_id",
        (Home("FACTORY_HOME_OVERRIDE", ".", ".factory/sessions"),),
    ),
    Registration(
        "pi",
        "type=session, type=message message.role, type=message_end message.role, type=compaction, "
        "type=message_start message.role, type=branch_summary, type=usage, recordType",
        (Home("PI_CODING_AGENT_DIR", ".pi/agent", "sessions"), Home("PI_CODING_AGENT_SESSION_DIR", "", "")),
    ),
    Registration("factory", f"seq runId payload, {SQLITE_FILE}"),
    Registration(
        "acp",
        "jsonrpc, params method, _direction, direction message, exported_by, schema=acpx.session.journal.v1",
        (Home("", ".acpx", "sessions"),),
    ),
    Registration(
        "qwen",
        "qwen_code_version, type=assistant uuid session_id message.usage.total_tokens, "
        "type=result uuid usage.total_tokens, provenance sessionId, systemPayload sessionId, parentUuid message.parts",
        (Home("QWEN_RUNTIME_DIR", "", "projects"), Home("QWEN_HOME", ".qwen", "projects")),
    ),
    Registration(
        "copilot",
        "type=session.start data parentId, type=session.resume data parentId, type=session.usage_record data, "
        "type=session.shutdown data, type=assistant.message data parentId, type=user.message data parentId, "
        "ephemeral data parentId, type=result exitCode usage.premiumRequests, modelMetrics sessionStartTime",
        (Home("COPILOT_HOME", ".copilot", "session-state"),),
    ),
    Registration(
        "cline",
        "type=agent_event ts event, type=hook_event ts hookEventName, type=run_result ts finishReason, "
        "updated_at agent sessionId messages, messages_path session_id",
        (
            Home("CLINE_SESSION_DATA_DIR", "", ""),
            Home("CLINE_DATA_DIR", "", "sessions"),
            Home("CLINE_DIR", ".cline", "data/sessions"),
        ),
    ),
    Registration(
        "openhands",
        "execution_status stats.usage_to_metrics, kind=MessageEvent source id, kind=ActionEvent source id, "
        "kind=UserRejectObservation source id, "
        "kind=ObservationEvent source id, kind=AgentErrorEvent source id, kind=ConversationErrorEvent source id, "
        "kind=Condensation source id, git_patch issue metrics",
        (Home("OPENHANDS_CONVERSATIONS_DIR", "", ""), Home("OPENHANDS_PERSISTENCE_DIR", ".openhands", "conversations")),
    ),
    Registration(
        "ghaw",
        "event=token_usage _schema, response_bytes request_id provider cache_write_tokens, "
        "event=TRACK_START rid, event=WS_TRACK_START rid",
    ),
    Registration("otel", "resourceSpans, type=span spanId attributes"),
    Registration(
        "claude",
        "type=system, type=assistant, type=user message, type=result, sessionId type, parentUuid",
        (Home("CLAUDE_CONFIG_DIR", ".claude", "projects"), Home("CLAUDE_CONFIG_DIR", ".config/claude", "projects")),
    ),
    Registration(
        "codex",
        "type=session_meta, type=turn_context, type=response_item, type=event_msg, type=token_usage_record, "
        "type=thread.started, type=turn.completed",
        (Home("CODEX_HOME", ".codex", "sessions"), Home("CODEX_HOME", ".codex", "archived_sessions")),
    ),
    Registration("opencode", "sessionID, info.id messages"),
    Registration(
        "gemini",
        "stats, session_id error, type=init, type=gemini, projectHash",
        (Home("GEMINI_CLI_HOME", ".", ".gemini/tmp/*/chats"),),
    ),
)
# The logs that agents/unsupported.py names and does not read. It is asked before any agent.
UNSUPPORTED_MARKERS = (
    "session_id type, type=message message.created, type=complete total_tokens, metadata.total_tokens messages, "
    "working_dir message_count, properties.main_model event, v messages id, msg.type id, record_type=state"
)


def home_folders(environ: Mapping[str, str], home: str) -> list[str]:
    """The agents' own log folders that exist for the user whose home folder is `home`."""
    from glob import escape, glob

    found: list[str] = []
    for variable, default, logs in (place for agent in AGENTS for place in agent.homes):
        root = environ.get(variable, "").strip()
        if root == "~" or root.startswith(("~/", "~\\")):
            root = home + root[1:]
        if root or default:
            found += sorted(glob(os.path.join(escape(root or os.path.join(home, default)), logs)))
    return list(dict.fromkeys(os.path.realpath(folder) for folder in found if os.path.isdir(folder)))
