"""The action: inputs from the environment; outputs, files and workflow commands for the runner."""

import logging
import os
import sys
import tempfile
from collections.abc import Mapping
from decimal import Decimal
from functools import cached_property, partial
from pathlib import Path

from runcost_action.app.log import WorkflowFormatter, speak
from runcost_action.app.result import Result, short_lived
from runcost_action.app.settings import DEFAULTS, FAIL_ON, Settings, one_of, parse_settings
from runcost_action.count.accounts import Accounts
from runcost_action.count.budget import Verdict
from runcost_action.count.saved import dump_report
from runcost_action.forge.config import forge_config
from runcost_action.load.reading import Reading
from runcost_action.publish import run_list
from runcost_action.publish.pipeline import publish
from runcost_action.render.block import render_block, verdict_paragraphs
from runcost_action.render.job_summary import render_summary
from runcost_action.report import Report

logger = logging.getLogger(__name__)


def main() -> int:
    with short_lived() as result:
        return run(os.environ, result)


def run(environ: Mapping[str, str], result: Result) -> int:
    inputs = {name: environ.get(f"RUN_COST_{name.upper().replace('-', '_')}", "").strip() for name in DEFAULTS}
    speak(sys.stdout, WorkflowFormatter(environ), debug=environ.get("RUNNER_DEBUG") == "1")
    runner, fail_on = _Runner(environ, result), DEFAULTS["fail-on"]
    with result.recording_failure():
        fail_on = one_of("fail-on", inputs["fail-on"] or fail_on, FAIL_ON)
        paths = [os.path.expanduser(line.strip()) for line in inputs["path"].splitlines() if line.strip()]
        settings = parse_settings(inputs, paths)
        revision = publish(settings, partial(forge_config, environ, inputs["token"], settings.pr), runner, result)
        if revision and revision.rows:
            for paragraph in (run_list.headline(revision.rows), *verdict_paragraphs(revision.verdict)):
                runner.add_to_summary(f"{paragraph}\n")
                logger.info("%s", paragraph)
    runner.write_outputs({"status": result.status})
    return result.conclude(fail_on)


class _Runner:
    def __init__(self, environ: Mapping[str, str], result: Result) -> None:
        self._environ, self._result = environ, result
        self._files = {"report-file": "", "html-file": ""}
        self._written: dict[str, str] = {}

    def progress(self, done: int, total: int | None) -> None:
        """A job's log has no use for a progress bar."""

    def save(self, report: Report, reading: Reading) -> None:
        self._write_file("report-file", "run-cost.json", dump_report(report))

    def present(self, accounts: Accounts, reading: Reading, settings: Settings) -> None:
        # With the pull request's scope, the verdict has to wait for the runs that its description lists.
        verdict = Verdict([]) if settings.whole_pull_request else settings.judge(accounts.report)
        self.write_outputs({})
        self.add_to_summary(render_summary(accounts.report, settings.title, verdict))
        for line in render_block(accounts.report, settings.title, verdict).split("\n")[1:-1]:
            logger.info("%s", line)
        if settings.html:
            with (page := Result()).recording_failure():  # The pull request does not wait on the page.
                from runcost_action.page.document import render_page

                self._write_file("html-file", "run-cost.html", render_page(accounts, reading, settings.title).encode())
            self._result.error = page.error

    def add_to_summary(self, text: str) -> None:
        self._append("GITHUB_STEP_SUMMARY", f"\n{text}")

    def write_outputs(self, more: dict[str, str]) -> None:
        """Write the outputs that are new or have changed. No value can hold a line break."""
        total, verdict = self._result.total, self._result.verdict
        outputs = {
            "cost-usd": _plain(total and total.estimated_cost_usd),
            "prompt-tokens": _plain(total and total.prompt_tokens),
            "output-tokens": _plain(total and total.output_tokens),
            "complete": str(total.complete).lower() if total else "",
            "over-budget": {"over": "true", "within": "false"}.get(verdict.standing, "") if verdict else "",
            "pr-url": self._result.pr_url,
            **self._files,
            **more,
        }
        changed = {name: value for name, value in outputs.items() if self._written.get(name) != value}
        self._written = outputs
        self._append(
            "GITHUB_OUTPUT", "".join(f"{name}={''.join(value.splitlines())}\n" for name, value in changed.items())
        )

    @cached_property
    def _folder(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="run-cost-", dir=self._environ.get("RUNNER_TEMP") or None))

    def _write_file(self, output: str, name: str, content: bytes) -> None:
        draft = self._folder / "draft"  # A full disk must not cost the copy that is already there.
        draft.write_bytes(content)
        self._files[output] = str(draft.replace(self._folder / name))

    def _append(self, variable: str, text: str) -> None:
        if path := self._environ.get(variable):
            try:
                with open(path, "ab") as stream:
                    stream.write(text.encode())
            except OSError as error:
                logger.info("%s could not be written: %s.", variable, error.strerror)


def _plain(number: object) -> str:
    """A number with no exponent and no float noise."""
    return f"{Decimal(repr(round(number, 10))):f}" if isinstance(number, int | float) else ""
