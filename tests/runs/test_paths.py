import pytest

from runcost_action import summarize
from runcost_action.count.api import count, read_sources
from runcost_action.files.listing import Source
from runcost_action.runs.choosing import Selection
from runcost_action.runs.paths import place_of
from runcost_action.stages import stage_label
from tests.logs import answer, write_log, zip_of

RUN = "run-2027-01-02T08-45-41-486Z"


@pytest.mark.parametrize(
    ("name", "stage"),
    [
        ("review/a/b.jsonl", "review"),
        ("wrapper/pi-plan/invocation-x/a.jsonl", "pi-plan"),
        (f"runs/issue-7/{RUN}-pi-sessions/custom/a.jsonl", "custom"),
        (f"{RUN}-pi-sessions/a.jsonl", None),
        ("a.jsonl", None),
        ("projects/-home-dev-secret/a.jsonl", None),
        ("-home-dev-secret/a.jsonl", None),
        ("--home-dev-secret--/a.jsonl", None),
        ("C--Users-dev-secret/a.jsonl", None),
        (".claude/projects/x/a.jsonl", None),
        ("sessions/2027/01/02/a.jsonl", None),
        ("2027/01/02/a.jsonl", None),
        ("2027-01-02/a.jsonl", None),
        ("chats/a.jsonl", None),
        ("invocation-Ab3/a.jsonl", None),
        ("subagent-artifacts/a.jsonl", None),
        ("3580e05c-68e5-4ff1-a02c-6496dea11062/subagents/a.jsonl", None),
        ("parent-3580e05c-68e5-4ff1-a02c-6496dea11062/forks/a.jsonl", None),
    ],
)
def test_a_stage_is_the_first_folder_unless_an_agent_made_it(name, stage):
    assert place_of(name).stage == stage


def test_stages_and_models_are_ordered_and_labelled(tmp_path):
    for stage in ("Zeta", "pi-implementation", "pi-code_review", "alpha", "pi-plan", "pi-artifact-extraction"):
        write_log(tmp_path / stage / "s.jsonl", *(answer(stage + model, model=model) for model in "BabA"))
    report = summarize(tmp_path)
    labels = ["Artifact extraction", "Planning", "Implementation", "Alpha", "Code review", "Zeta"]
    assert [stage_label(stage.stage) for stage in report.stages] == labels
    assert [row.model for row in report.stages[0].models] == ["a", "A", "b", "B"]


def test_logs_with_no_stage_take_their_artifacts_name_only_among_several(tmp_path):
    sources = [Source(str(write_log(tmp_path / f"{name}.jsonl", answer(name))), f"logs-{name}") for name in "ab"]

    def stages(sources):
        report = count(read_sources(sources, Selection()), allow_partial=False, estimate_missing_cost=False).report
        return [stage.stage for stage in report.stages]

    assert stages(sources) == ["logs-a", "logs-b"]
    assert stages(sources[:1]) == ["Agent run"]


@pytest.mark.parametrize(("name", "stages"), [("logs.zip", ["build", "plan"]), ("upload.zip", ["logs"])])
def test_a_zip_of_the_folder_it_is_named_after_reads_as_that_folder(tmp_path, name, stages):
    for stage in ("plan", "build"):
        write_log(tmp_path / "in/logs" / stage / "s.jsonl", answer(stage))
    assert [stage.stage for stage in summarize(zip_of(tmp_path / "in", tmp_path / name)).stages] == stages
