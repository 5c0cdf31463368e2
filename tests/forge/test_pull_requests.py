import time
from datetime import datetime, timezone

import pytest

from runcost_action.errors import ForgeError
from runcost_action.forge.pull_requests import (
    branch_pull_request,
    event_pull_request,
    issue_pull_request,
    workflow_pull_request,
)
from runcost_action.forge.replies import Branch, PullRequest, Repository
from tests.forge.client import Client, event, workflow_run
from tests.lab.server import Reply, after, status


def by_event(environ):
    client = Client(environ)
    reference = event_pull_request(client.forge)
    return reference and reference.number


def by_branch(environ, agent_branch=None, ref="refs/heads/main"):
    client = Client(environ, GITHUB_REF=ref)
    reference = branch_pull_request(client.forge, agent_branch) if agent_branch else workflow_pull_request(client.forge)
    return reference and reference.number


def test_an_events_pull_request_needs_no_request(fake_forge, tmp_path):
    assert by_event(fake_forge.environ()) is None
    assert by_event(fake_forge.environ() | event(tmp_path, "pull_request", {"pull_request": {"number": 4}})) == 4
    assert not fake_forge.requests


def test_workflow_run_finds_a_forks_pull_request_by_its_head(fake_forge, tmp_path):
    fake_forge.new_pr(branch="topic")
    pull = fake_forge.new_pr(branch="topic", head_repository="contributor/Demo")
    fake_forge.new_pr(branch="topic", head_repository="imitator/Demo")
    fake_forge.pulls[3]["head"]["sha"] = pull["head"]["sha"]
    assert by_event(fake_forge.environ() | workflow_run(tmp_path, pull)) == 2
    assert by_event(fake_forge.environ() | workflow_run(tmp_path, pull, head_sha="f" * 40)) is None


def test_the_agents_branch_comes_before_the_workflows(any_forge):
    any_forge.new_pr(branch="agent/issue-7")
    any_forge.new_pr(branch="topic")
    assert by_branch(any_forge.environ(), "agent/issue-7", "refs/heads/topic") == 1
    assert by_branch(any_forge.environ(), None, "refs/heads/topic") == 2
    assert by_branch(any_forge.environ(), "gone", "refs/heads/topic") is None
    assert by_branch(any_forge.environ(), None, "refs/tags/topic") is None


def test_forks_closed_pull_requests_and_the_default_branch_do_not_match(fake_forge):
    fake_forge.new_pr(branch="topic", head_repository="contributor/Demo")
    fake_forge.new_pr(branch="topic", state="closed")
    fake_forge.new_pr(branch="main")
    assert by_branch(fake_forge.environ(), "topic") is None
    assert by_branch(fake_forge.environ()) is None


def test_a_fork_cannot_choose_the_branch(fake_forge, tmp_path):
    fake_forge.new_pr(branch="topic")
    theirs = fake_forge.new_pr(branch="topic", head_repository="contributor/Demo")
    assert by_branch(fake_forge.environ() | workflow_run(tmp_path, theirs)) is None


def test_under_workflow_run_the_branch_is_the_triggering_runs(fake_forge, tmp_path):
    assert by_branch(fake_forge.environ() | workflow_run(tmp_path, fake_forge.new_pr())) == 1


def test_several_matches_on_any_page_are_an_error(fake_forge):
    fake_forge.max_page_size = 1
    for branch in ("topic", "other", "topic"):
        fake_forge.new_pr(branch=branch)
    with pytest.raises(ForgeError, match="branch topic as their head: #1, #3"):
        by_branch(fake_forge.environ(), "topic")


def test_on_gitea_a_fork_publishes_through_workflow_run(gitea, tmp_path):
    repo = gitea.new_repo(private=False)
    repo.new_pr()
    repo.add_workflow("agent.yml", "pull_request")
    repo.add_workflow("cost.yml", "{workflow_run: {workflows: [agent.yml], types: [completed]}}")
    number = repo.new_fork_pr()["number"]
    agent = repo.take_job()
    with pytest.raises(ForgeError, match="from a fork"):
        Client(agent.environ(tmp_path)).write(number, "[cost]")
    agent.finish()

    environ = repo.take_job().environ(tmp_path)
    client = Client(environ)
    assert by_event(environ) == number
    assert (client.run().id, client.run().from_fork) == (agent.run_id, True)
    client.write(number, "[cost]")
    assert repo.body(number) == "[cost]"


def test_on_gitea_a_pull_request_with_no_branch_is_trusted_no_more_than_a_forks(repo, tmp_path):
    repo.add_workflow("agent.yml", "pull_request")
    repo.new_agit_pr("Fixes #7")
    client = Client(repo.take_job().environ(tmp_path))
    assert client.config.event.from_fork
    assert client.config.event.branch == ""
    assert client.forge.pull_request(1).closes == {7}
    assert issue_pull_request(client.forge, 7) is None


@pytest.mark.parametrize("name", ["issue_comment", "pull_request_comment"])
def test_a_run_on_a_comment_is_not_taken_for_the_default_branchs_pull_request(fake_forge, tmp_path, name):
    release = fake_forge.new_pr(branch="main")
    environ = fake_forge.environ() | workflow_run(tmp_path, release, event=name)
    assert by_event(environ) is None
    assert Client(environ).run().from_fork


@pytest.mark.parametrize("head", ["author/Demo", "contributor/Demo"])
def test_a_run_on_a_review_finds_a_forks_pull_request_whichever_repository_it_names(fake_github, tmp_path, head):
    pull = fake_github.new_pr(head_repository="contributor/Demo")
    run = {"event": "pull_request_review", "head_repository": {"full_name": head}}
    environ = fake_github.environ() | workflow_run(tmp_path, pull, **run)
    assert by_event(environ) == 1
    assert Client(environ).run().from_fork


def test_a_page_that_forgejo_could_not_load_is_not_the_last(fake_forgejo):
    fake_forgejo.max_page_size = 1
    fake_forgejo.new_pr(branch="topic", updated_at="2026-07-01T00:00:00Z")
    fake_forgejo.new_pr()
    fake_forgejo.inject(lambda *_: Reply(200, [None], (("X-Total-Count", 2),)), at=1)
    assert by_branch(fake_forgejo.environ(), "topic") == 1


def test_a_renamed_repository_is_listed_under_its_old_name(fake_forge):
    environ = fake_forge.environ()
    fake_forge.new_pr(branch="topic", state="closed")
    fake_forge.rename("Renamed")
    assert [pull.branch for pull in Client(environ).forge.all_pull_requests()] == ["topic"]


def test_a_list_needs_only_numbers_and_heads_and_may_hold_a_null(fake_forge, tmp_path):
    pull = fake_forge.new_pr(branch="topic")
    fake_forge.inject(lambda *_: Reply(200, [None, {"number": 1, "head": pull["head"]}]), at=1)
    fake_forge.inject(lambda *_: Reply(200, [{"number": 1, "head": {"sha": pull["head"]["sha"]}}]), at=2)
    assert by_branch(fake_forge.environ(), "topic") == 1
    assert by_event(fake_forge.environ() | workflow_run(tmp_path, pull)) == 1


def test_all_pull_requests_come_with_their_state_and_branch(any_forge):
    for branch in ("merged", "dropped", "open"):
        any_forge.new_pr("Text", branch=branch, title=f"Is {branch}")
    any_forge.close_pr(1, merged=True)
    any_forge.close_pr(2)
    pulls = sorted(Client(any_forge.environ()).forge.all_pull_requests(), key=lambda pull: pull.number)
    assert [pull.branch for pull in pulls] == ["merged", "dropped", "open"]
    assert [pull.state for pull in pulls] == ["closed", "closed", "open"]
    assert [pull.merged_at is not None for pull in pulls] == [True, False, False]
    assert [pull.closed_at is None for pull in pulls] == [False, False, True]
    assert not any(pull.from_fork for pull in pulls)
    assert (pulls[0].title, pulls[0].body) == ("Is merged", "Text")


def test_gitea_lists_the_latest_update_first(repo):
    for _ in range(3):
        repo.new_pr()
    time.sleep(1)  # Its times are in whole seconds.
    repo.set_body(2, "Edited")
    forge = Client(repo.environ()).forge
    assert [pull.number for pull in forge.all_pull_requests(since=forge.pull_request(2).updated_at)] == [2]


@pytest.fixture
def nine_days(fake_forge):
    """Pull request N was updated on day 10 - N. A page holds two."""
    fake_forge.max_page_size = 2
    for day in range(9, 0, -1):
        fake_forge.new_pr(updated_at=f"2026-07-0{day}T00:00:00Z")
    return Client(fake_forge.environ()).forge


def test_paging_stops_at_the_date_and_repeats_only_a_failed_page(fake_forge, nine_days):
    fake_forge.inject(status(502), at=2)
    pulls = nine_days.all_pull_requests(since=datetime(2026, 7, 7, tzinfo=timezone.utc))
    assert [pull.number for pull in pulls] == [1, 2, 3]
    assert [request.query.get("page", "1") for request in fake_forge.requests] == ["1", "2", "2", "1"]


def test_a_pull_request_that_is_edited_during_paging_is_listed_once(fake_forge, nine_days):
    fake_forge.inject(after(lambda: fake_forge.set_body(8, "Edited")))
    assert sorted(pull.number for pull in nine_days.all_pull_requests()) == list(range(1, 10))


@pytest.mark.parametrize("body", [b"<html>", b"", b'{"cut', b"7", b"[7]", b'{"message": "Hello"}'])
def test_a_strange_reply_is_never_an_empty_list(fake_forge, body):
    fake_forge.inject(lambda *_: Reply(200, body), lasting=True)
    forge = Client(fake_forge.environ()).forge
    for ask in (lambda: list(forge.all_pull_requests()), lambda: forge.artifacts(1), lambda: forge.pull_request(1)):
        with pytest.raises(ForgeError, match="not what a forge sends"):
            ask()


@pytest.mark.parametrize(
    ("text", "issues"),
    [
        ("Closes #7.", {7}),
        ("- FIXED: #7, resolves #8 and #9\r\n(fix #10)", {7, 8, 10}),
        ("Closes Author/demo#7, closes other/repo#8", {7}),
        ("Resolves https://host/git/author/Demo/issues/7, fixes https://host/other/repo/issues/8", {7}),
        ("See #7. Prefixes #8, hot-fix #9, fixes #10px, fixes\n#11", set()),
        ("<!-- For example:\nFixes #1 -->\n`closes #2` ``closes #3``\n```\ncloses #4\n```\nCloses #5", {5}),
        ("```\ncloses #1", set()),
    ],
)
def test_the_issues_that_a_description_closes(text, issues):
    assert PullRequest(1, body=text, base=Branch(repo=Repository("author/Demo"))).closes == issues
