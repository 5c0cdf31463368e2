import subprocess
import sys

import pytest

from runcost_action.errors import ForgeError, SettingError
from runcost_action.forge.config import forge_config, repository_config
from tests.forge.client import event

REPOSITORY = {"GITHUB_REPOSITORY": "author/demo"}
TOKENS = {"GITHUB_TOKEN": "for-github", "GH_TOKEN": "for-gh", "GITEA_TOKEN": "for-gitea"}
OWN = {"full_name": "Author/Demo"}
FORK = {"full_name": "contributor/demo"}


@pytest.mark.parametrize(
    ("api", "server", "expected"),
    [
        ("", "", ("https://api.github.com", "https://github.com")),
        ("https://ghe.test:8443/api/v3/", "", ("https://ghe.test:8443/api/v3", "https://ghe.test:8443")),
        ("https://api.team.ghe.com", "", ("https://api.team.ghe.com", "https://team.ghe.com")),
        (" http://forge:3000//api/v1 ", "http://forge:3000/", ("http://forge:3000/api/v1", "http://forge:3000")),
        (
            "https://forge.test/git/api/v1",
            "https://github.com",
            ("https://forge.test/git/api/v1", "https://forge.test/git"),
        ),
    ],
)
def test_addresses(api, server, expected):
    config = forge_config(REPOSITORY | {"GITHUB_API_URL": api, "GITHUB_SERVER_URL": server}, "", "")
    assert (config.api_url, config.server_url) == expected


@pytest.mark.parametrize(
    ("environ", "cause"),
    [
        ({}, "repository is not known"),
        ({"GITHUB_REPOSITORY": "../.."}, "repository is not known"),
        (REPOSITORY | {"GITHUB_API_URL": "forge.test/api/v1"}, "not a plain web address"),
        (REPOSITORY | {"GITHUB_API_URL": "https://user:secret@forge.test/api/v1"}, "not a plain web address"),
        (REPOSITORY | {"GITHUB_TOKEN": "secret\nline"}, "line break"),
        (
            REPOSITORY | {"GITHUB_SERVER_URL": "https://forge.test", "GITHUB_API_URL": "https://api.github.com"},
            "does not name that server's API",
        ),
    ],
)
def test_unusable_settings_are_refused_without_showing_secrets(environ, cause):
    with pytest.raises(SettingError, match=cause) as refusal:
        forge_config(environ, "", "12")
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("environ", "url", "api", "token"),
    [
        (TOKENS, "https://GitHub.com/author/demo/pull/1", "https://api.github.com", "for-github"),
        ({"GH_TOKEN": "for-gh\n"}, "https://github.com/author/demo/pull/1", "https://api.github.com", "for-gh"),
        ({"GITEA_TOKEN": "for-gitea"}, "https://github.com/author/demo/pull/1", "https://api.github.com", ""),
        (TOKENS, "https://forge.test/git/author/demo/pulls/1", "https://forge.test/git/api/v1", "for-gitea"),
        ({"GITHUB_TOKEN": "x"}, "https://github.com.test/author/demo/pull/1", "https://github.com.test/api/v1", ""),
    ],
)
def test_on_a_laptop_the_url_picks_the_forge_and_its_token(environ, url, api, token):
    config = forge_config(environ, "", url)
    assert config.api_url == api
    assert config.repository == "author/demo"
    assert config.token == token


def test_a_url_cannot_move_a_configured_forge():
    environ = REPOSITORY | TOKENS | {"GITHUB_SERVER_URL": "https://github.com"}
    config = forge_config(environ, "from-input", "https://forge.test/other/repo/pulls/1")
    assert config.api_url == "https://api.github.com"
    assert config.repository == "author/demo"
    assert config.token == "from-input"


def test_tokens_stay_out_of_repr():
    assert "secret" not in repr(forge_config(REPOSITORY | {"ACTIONS_RUNTIME_TOKEN": "secret"}, "secret", ""))


@pytest.mark.parametrize("remote", ["http://127.0.0.1:3000/git/author/demo.git", "git@forge.test:author/demo.git"])
def test_act_may_give_a_remote_as_the_repository(remote):
    assert forge_config({"GITHUB_REPOSITORY": remote}, "", "").repository == "author/demo"


def test_a_forges_runner_is_not_plain_act():
    assert forge_config(REPOSITORY | {"ACT": "true"}, "", "").plain_act
    assert not forge_config(REPOSITORY | {"ACT": "true", "GITEA_ACTIONS": "true"}, "", "").plain_act


@pytest.mark.parametrize(
    ("name", "payload", "number", "from_fork"),
    [
        ("push", {"commits": [{"message": "Grüße 🙂"}]}, None, False),
        ("pull_request", {"pull_request": {"number": 3, "head": {"repo": OWN}}}, 3, False),
        ("pull_request_target", {"pull_request": {"number": 3, "head": {"repo": FORK}}}, 3, True),
        ("pull_request_review", {"pull_request": {"number": 3, "head": {"repo": None}}}, 3, True),
        ("pull_request", {}, None, True),
        ("deployment", {"workflow_run": {"id": 5, "event": "push"}}, None, False),
        ("issue_comment", {"issue": {"number": 3, "pull_request": {}}}, 3, True),
        ("issue_comment", {"issue": {"number": 3, "pull_request": None}}, None, False),
        ("workflow_run", {"workflow_run": {"id": 5, "event": "pull_request", "head_repository": OWN}}, None, False),
        ("workflow_run", {"workflow_run": {"id": 5, "event": "pull_request", "head_repository": FORK}}, None, True),
        ("workflow_run", {"workflow_run": {"id": 5, "event": "issue_comment", "head_repository": OWN}}, None, True),
        ("workflow_run", {"workflow_run": {"id": 5, "event": "pull_request"}}, None, True),
        ("workflow_run", {"workflow_run": {"id": 5, "event": "schedule"}}, None, False),
    ],
)
def test_events(tmp_path, name, payload, number, from_fork):
    config = forge_config(REPOSITORY | event(tmp_path, name, payload) | {"GITHUB_RUN_ID": "9"}, "", "")
    assert (config.event.pull_number, config.event.from_fork) == (number, from_fork)
    assert config.default_run_id == (5 if name == "workflow_run" else 9)


def test_an_event_saved_with_a_bom_and_half_an_emoji_is_read(tmp_path):
    (tmp_path / "event.json").write_text('{"pull_request": {"number": 3, "title": "\\ud83d"}}', "utf-8-sig")
    assert forge_config(REPOSITORY | {"GITHUB_EVENT_PATH": str(tmp_path / "event.json")}, "", "").event.pull_number == 3


def test_an_unreadable_event_is_named(tmp_path):
    with pytest.raises(ForgeError, match="event cannot be read"):
        forge_config(REPOSITORY | event(tmp_path, "push", ["no object"]), "", "")


@pytest.mark.parametrize(
    ("modules", "expected"),
    [
        ("publish.description forge.config forge.client forge.pull_requests publish.editing", "[]"),
        ("forge.forgejo forge.artifacts", "['requests']"),
    ],
)
def test_heavy_libraries_load_only_when_needed(modules, expected):
    imports = "".join(f"import runcost_action.{module};" for module in modules.split())
    code = f"{imports} import sys; print(sorted({{'github', 'markdown_it', 'requests'}} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == expected


@pytest.mark.parametrize(
    ("repo", "environ", "git_url", "token"),
    [
        (" a/b ", {"GITHUB_REPOSITORY": "other/repo"}, "https://github.com/a/b.git", "github"),
        ("https://github.com/a/b.git", {}, "https://github.com/a/b.git", "github"),
        ("https://forge.invalid/git/a/b/", {}, "https://forge.invalid/git/a/b.git", ""),
        ("https://forge.invalid/a/b", {"GITEA_TOKEN": "gitea"}, "https://forge.invalid/a/b.git", "gitea"),
        (
            "https://x.test/a/b",
            {"GITHUB_API_URL": "https://x.test/api/v3"},
            "https://x.test/a/b.git",
            "github",
        ),
        (
            "a/b",
            {"GITHUB_API_URL": "https://x.test/api/v3", "GITHUB_SERVER_URL": "https://github.com"},
            "https://x.test/a/b.git",
            "github",
        ),
    ],
)
def test_a_repository_named_at_a_terminal(repo, environ, git_url, token):
    config = repository_config({"GITHUB_TOKEN": "github"} | environ, repo)
    assert config.git_url == git_url
    assert config.token == token


@pytest.mark.parametrize("repo", ["b", "https://user:secret@forge.invalid/a/b", "https://elsewhere.invalid/a/b"])
def test_a_repository_that_is_not_on_the_forge_is_refused(repo):
    with pytest.raises(SettingError, match="`repo` is") as failure:
        repository_config({"GITHUB_API_URL": "https://forge.invalid/api/v1"}, repo)
    assert "secret" not in str(failure.value)


@pytest.mark.parametrize("route", ["pull", "issues"])
def test_a_pull_requests_or_issues_url_is_no_repository(route):
    with pytest.raises(SettingError, match="`repo` is neither"):
        repository_config({}, f"https://github.com/a/b/{route}/12")


@pytest.mark.parametrize("environ", [{}, {"GITHUB_REPOSITORY": "a/b"}])
def test_an_issues_url_as_the_pull_request_is_called_that(environ):
    with pytest.raises(SettingError, match="an issue's URL"):
        forge_config(environ, "", "https://github.com/a/b/issues/12#issuecomment-3")
