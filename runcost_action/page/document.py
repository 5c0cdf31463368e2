"""The page as one HTML text that needs no other file."""

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2

from runcost_action.agents.shared.transcript import ToolCall, excerpt
from runcost_action.count.accounts import Accounts
from runcost_action.errors import RunCostError
from runcost_action.load.reading import Reading
from runcost_action.page import charts
from runcost_action.page.narration import Narration
from runcost_action.page.steps import shown_steps
from runcost_action.render import figures, rows
from runcost_action.stages import stage_label

# Colour codes, then whatever would be invisible, reorder the text around it, or fail to encode.
_UNPRINTABLE = re.compile(
    r"(\x1b\[[0-9;]*m|\r(?=\n))|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_OPENING = re.compile(r"(?:[^\n]*\n){8}|.{0,700}\s|.{700}", re.DOTALL)
_LONG_CHARACTERS, _LONG_LINES = 1000, 12


def render_page(accounts: Accounts, reading: Reading, title: str) -> str:
    return _render_run(accounts, reading, Narration(), title=title, live=False)


def render_live(accounts: Accounts, reading: Reading, title: str, narration: Narration) -> str:
    return _render_run(accounts, reading, narration, title=title, live=True)


def render_problem(problem: RunCostError, title: str) -> str:
    """What a live page shows for as long as the logs give no report."""
    return _render("problem.html", problem=problem, title=title, live=True)


def policy(*, live: bool) -> str:
    """The content security policy: our own style sheet, and on a live page our own script and its requests."""
    static = f"default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; style-src {_digest('page.css')}"
    return f"{static}; script-src {_digest('live.js')}; connect-src 'self'" if live else static


def _render_run(accounts: Accounts, reading: Reading, narration: Narration, *, title: str, live: bool) -> str:
    steps = shown_steps(accounts, reading, narration)
    return _render("run.html", report=accounts.report, steps=steps, title=title, live=live)


def _render(template: str, *, live: bool, **values: Any) -> str:
    html = _templates().get_template(template).render(live=live, policy=policy(live=live), **values)
    return _UNPRINTABLE.sub(_visible, html)


def _visible(match: re.Match[str]) -> str:
    if match[1]:
        return ""
    code = ord(match[0])
    return chr(ord("␀") + code) if code < ord(" ") else f"⟨U+{code:04X}⟩"


def _fold(text: str) -> tuple[str, str]:
    """The part of a message that is always shown, and the rest."""
    is_long = len(text) > _LONG_CHARACTERS or text.count("\n") > _LONG_LINES
    opening = _OPENING.match(text, 0, _LONG_CHARACTERS) if is_long else None
    return (text[: opening.end()], text[opening.end() :]) if opening else (text, "")


@cache
def _asset(name: str) -> str:
    return (files("runcost_action.page") / "templates" / name).read_text(encoding="utf-8")


def _digest(name: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(_asset(name).encode()).digest()).decode()}'"


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(asset=_asset, charts=charts, figures=figures, rows=rows)
    templates.filters.update(name=figures.short_name, label=stage_label, excerpt=excerpt, fold=_fold)
    templates.tests["tool_call"] = lambda entry: isinstance(entry, ToolCall)
    return templates
