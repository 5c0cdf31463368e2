"""The name under which a model is published."""

import re
from functools import lru_cache

from runcost_action.count.sums import UNKNOWN_MODEL

# A name with one of these says where the model is kept: a file, a server, or a cloud account or project.
_LOCATION = re.compile(
    r"""\A[~.]*[/\\] | \\ | \A[^/]*[.:@][^/]*/(?<!\A@cf/)(?<!\A@hf/)
    | (?:\A|/)(?:accounts|deployments|endpoints|organizations|orgs|projects|subscriptions|users|workspaces)/""",
    re.VERBOSE | re.IGNORECASE,
)
_SERVER = re.compile(r"\A.*?://(?:.*@(?=[^/]*[./]|[^/]*:\d|[a-z-]+\Z))?[^/]*", re.DOTALL | re.IGNORECASE)
_QUERY = re.compile(r"[?#;&][\w.-]+=.*", re.DOTALL)
_FINE_TUNED = re.compile(r"\A(ft:[^:]+):.*", re.DOTALL)  # ft:gpt-4o:my-company:suffix:id
# A login such as user:secret@host, an API key, or a resource name that has nothing after the account.
_NOT_A_MODEL = re.compile(r":.*@|\b(?:sk|ghp|gho|ghs|hf)[-_][\w-]{20}|\bAIza[\w-]{20}|\Aarn:")


@lru_cache(maxsize=256)
def published_name(model: str | None) -> str:
    """`projects/my-project/models/gemini-3-pro` becomes `gemini-3-pro`. A gateway's `openai/gpt-5` stays as it is."""
    name = _QUERY.sub("", model or "")
    if "://" in name or _LOCATION.search(name):
        path = re.split(r"[/\\]", _SERVER.sub("", name).rstrip("/\\"))
        is_owner = len(path) > 1 and path[-2].lower() in ("accounts", "organizations", "orgs", "projects", "users")
        name = "" if is_owner else path[-1]
    name = _FINE_TUNED.sub(r"\1", name)
    return UNKNOWN_MODEL if not name or _NOT_A_MODEL.search(name) else name
