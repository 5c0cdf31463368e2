"""The docs' workflows, run by act against a real Gitea. tests/end_to_end runs those of docs/pull-request-total.md."""

import shlex

import pytest
import yaml

from tests.lab.act import ROOT
from tests.lab.support import upload_command
from tests.logs import FIXTURES
from tests.recipes.pages import MANIFESTS, RECIPES, action_of, as_workflow, load, recipe

CLAUDE = FIXTURES / "agents/claude-action"
CLAUDES_TOTAL = "| **Total** |  | **80,307** | **2,916** | **$0.0691** |"
EXAMPLE = ROOT / "examples/pi-run"
EXAMPLES_TOTAL = "| **Total** |  | **106,834** | **3,419** | **$0.1830** |"
AGENTS_PLACE = "# Run the agent here, with its logs in $RUNNER_TEMP/logs."


def copying(sample, target='"$RUNNER_TEMP/logs"'):
    return f"mkdir -p {target} && cp -R {shlex.quote(str(sample))}/. {target}"


def stand_in(step):
    """A step that needs no network. The upload is made by the client that is inside upload-artifact."""
    action, inputs = action_of(step), step.get("with", {})
    kept = {key: step[key] for key in ("id", "if") if key in step}
    if action.startswith("actions/checkout@"):
        return {"run": "true"}
    if action.startswith("anthropics/claude-code-action@"):
        output = shlex.quote(f"execution_file={CLAUDE / 'claude-execution-output.json'}")
        return kept | {"run": f'echo {output} >> "$GITHUB_OUTPUT"'}
    if action.startswith("actions/upload-artifact@"):
        upload = shlex.join(upload_command(inputs["name"], "upload", "v4"))
        return kept | {"run": f'mkdir upload && cp -R "{inputs["path"]}" upload && {upload}'}
    return step | {"uses": action} if action in MANIFESTS else step


@pytest.fixture
def run(repo, act, tmp_path):
    def run_workflow(workflow, event, *, payload=None, inputs=None, run_id=1, environ=None, exit_status=0):
        for job in workflow["jobs"].values():
            job.pop("container", None)
            job["steps"] = [stand_in(step) for step in job["steps"]]
        file = tmp_path / "recipe.yml"
        file.write_text(yaml.safe_dump(workflow), encoding="utf-8")
        payload = payload and {"repository": repo.api("GET", ""), **payload}
        done = act.run(file, environ or repo.environ(), event=event, payload=payload, inputs=inputs, run_id=run_id)
        assert done.returncode == exit_status, done.stdout
        return done.stdout

    return run_workflow


def with_agent(text):
    return load(text.replace(AGENTS_PLACE, f"- run: {copying(CLAUDE)}"))


@pytest.mark.parametrize(
    ("page", "heading"),
    [("README.md", None), ("docs/pull-request.md", None), ("docs/forgejo.md", "Gitea"), ("docs/forgejo.md", "Forgejo")],
)
def test_a_pull_request_gets_its_cost_with_the_jobs_own_token(repo, run, page, heading):
    pull, job = repo.new_pr("Text"), repo.start_job()
    environ = repo.environ() | {"GITHUB_TOKEN": job.context["token"], "GITEA_ACTIONS": "true"}
    workflow = with_agent(recipe(page, heading))
    log = run(workflow, "pull_request", payload={"pull_request": pull}, run_id=job.run_id, environ=environ)
    assert "::warning" not in log, log
    assert CLAUDES_TOTAL in repo.body(pull["number"])


def test_the_readmes_artifact_recipe(repo, run):
    pull = repo.new_pr("Text")
    workflow = as_workflow([example.text for example in RECIPES if example.page == "README.md"][1])
    workflow["on"] = "pull_request"
    workflow["jobs"]["job"]["steps"].insert(0, {"run": copying(EXAMPLE, ".patchmill/runs")})
    upload = workflow["jobs"]["job"]["steps"][1]["with"]
    upload["path"] += "/."  # upload-artifact takes a folder's contents.
    run(workflow, "pull_request", payload={"pull_request": pull})
    assert EXAMPLES_TOTAL in repo.body(pull["number"])


def test_acts_own_recipe(repo, run):
    number = repo.new_pr("Text")["number"]
    log = run(with_agent(recipe("docs/act.md")), "workflow_dispatch", inputs={"pr": number})
    assert "::warning" not in log, log
    assert CLAUDES_TOTAL in repo.body(number)


def test_a_later_job_and_a_rerun_publish_the_saved_report(repo, run):
    pull = repo.new_pr("Text")
    workflow = with_agent(recipe("docs/pull-request.md", "Publish from a later job"))
    log = run(workflow, "pull_request", payload={"pull_request": pull})
    assert "::warning" not in log, log
    assert CLAUDES_TOTAL in repo.body(pull["number"])

    repo.set_body(pull["number"], "Rewritten")
    inputs = {"run": 1, "pr": pull["number"], "artifact": "run-cost-report"}
    run(load(recipe(".forgejo/workflows/rerun.yml")), "workflow_dispatch", inputs=inputs, run_id=2)
    assert CLAUDES_TOTAL in repo.body(pull["number"])


def test_a_forks_report_is_published_by_a_second_workflow(repo, run):
    pull, first_job = repo.new_fork_pr(), repo.start_job()
    first = with_agent(recipe("docs/pull-request.md", "Publish from a later job"))
    del first["jobs"]["cost"]
    read_only = repo.environ() | {"GITHUB_TOKEN": repo.gitea.new_token(["read:repository"])}
    log = run(first, "pull_request", payload={"pull_request": pull}, run_id=first_job.run_id, environ=read_only)
    assert "::warning" not in log, log
    assert repo.body(pull["number"]) == ""

    second = load(recipe("docs/pull-request.md", "Pull requests from forks"))
    assert second["on"]["workflow_run"]["workflows"] == [first["name"]]
    finished = {"id": first_job.run_id, "event": "pull_request", "head_sha": pull["head"]["sha"]}
    run(second, "workflow_run", payload={"action": "completed", "workflow_run": finished}, run_id=first_job.run_id + 1)
    assert CLAUDES_TOTAL in repo.body(pull["number"])
