"""A real Gitea on loopback, with repositories, pull requests and running jobs."""

import base64
import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import requests

from tests.lab.git import Branches, git
from tests.lab.support import free_port, upload_command

OWNER = "author"
PASSWORD = "only-for-tests"
_NOBODY = 65534
_SETTINGS = """\
WORK_PATH = {home}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {public_url}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {home}/gitea.db
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
"""


def _wait_for(probe, what):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with suppress(requests.ConnectionError):
            if result := probe():
                return result
        time.sleep(0.05)
    raise TimeoutError(f"Gave up waiting for {what}.")


@contextmanager
def running_gitea(binary, public_url="http://127.0.0.1:{port}"):
    """`public_url` is the address that Gitea puts in its links."""
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="gitea-") as folder, Path(folder, "log.txt").open("w") as log:
        Path(folder, "app.ini").write_text(
            _SETTINGS.format(home=folder, port=port, public_url=public_url.format(port=port))
        )
        options = {"cwd": folder, "env": {"PATH": os.environ["PATH"], "HOME": folder}}
        if os.geteuid() == 0:  # Gitea refuses root, and another user may be unable to reach the binary
            binary = shutil.copy(binary, folder)
            for path in (folder, Path(folder, "app.ini")):
                os.chown(path, _NOBODY, _NOBODY)
            options |= {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
        command = [binary, "--config", f"{folder}/app.ini"]
        account = ["--username", OWNER, "--password", PASSWORD, "--email", f"{OWNER}@example.invalid"]
        for arguments in (
            ["migrate"],
            ["admin", "user", "create", "--admin", "--must-change-password=false", *account],
        ):
            done = subprocess.run([*command, *arguments], capture_output=True, text=True, **options)
            assert done.returncode == 0, done.stdout + done.stderr
        with subprocess.Popen([*command, "web"], stdout=log, stderr=log, **options) as server:
            try:
                url = f"http://127.0.0.1:{port}"
                _wait_for(lambda: requests.get(f"{url}/api/healthz", timeout=30).ok, "Gitea to start")
                yield Gitea(url)
            finally:
                server.kill()


class Gitea:
    def __init__(self, url):
        self.url = url
        self._serial = count(1)
        self.token = self.new_token(["all"])

    def api(self, method, path, token=None, **fields):
        headers = {"Authorization": f"token {token or self.token}"}
        reply = requests.request(method, f"{self.url}/api/v1{path}", headers=headers, json=fields or None, timeout=60)
        assert reply.ok, (method, path, reply.status_code, reply.text)
        return reply.json() if reply.content else None

    def render(self, text, repository):
        """The HTML of a description or comment."""
        fields = {"text": text, "mode": "comment", "context": f"/{repository}"}
        headers = {"Authorization": f"token {self.token}"}
        return requests.post(
            f"{self.url}/api/v1/repos/{repository}/markup", headers=headers, json=fields, timeout=60
        ).text

    def unique(self, prefix):
        return f"{prefix}-{next(self._serial)}"

    def new_token(self, scopes, user=OWNER):
        fields = {"name": self.unique("token"), "scopes": scopes}
        reply = requests.post(f"{self.url}/api/v1/users/{user}/tokens", auth=(user, PASSWORD), json=fields, timeout=60)
        return reply.json()["sha1"]

    def new_repo(self, private=True, **fields):
        fields |= {"name": self.unique("Demo"), "auto_init": True, "private": private, "default_branch": "main"}
        return Repo(self, self.api("POST", "/user/repos", **fields)["full_name"])


class Repo(Branches):
    def __init__(self, gitea, name):
        self.gitea = gitea
        self.name = name
        self._runner = {}

    def api(self, method, path, **fields):
        return self.gitea.api(method, f"/repos/{self.name}{path}", **fields)

    def environ(self):
        """The variables that point the action or the command at this repository."""
        return {
            "GITHUB_SERVER_URL": self.gitea.url,
            "GITHUB_API_URL": f"{self.gitea.url}/api/v1",
            "GITHUB_REPOSITORY": self.name,
            "GITHUB_TOKEN": self.gitea.token,
        }

    @property
    def remote(self):
        return self.gitea.url.replace("://", f"://{OWNER}:{self.gitea.token}@") + f"/{self.name}.git"

    def commit(self, path, text, **fields):
        self.api("POST", f"/contents/{path}", content=base64.b64encode(text.encode()).decode(), branch="main", **fields)

    def new_pr(self, body="", branch=None, title="Add a greeting"):
        """The new pull request's JSON, with `number` and `html_url`."""
        branch = branch or self.gitea.unique("topic")
        self.commit(self.gitea.unique("file"), "text", new_branch=branch)
        return self.api("POST", "/pulls", head=branch, base="main", title=title, body=body)

    def close_pr(self, number, merged=False):
        """Close or merge it, and delete its branch."""
        branch = self.api("GET", f"/pulls/{number}")["head"]["ref"]
        if merged:
            _wait_for(lambda: self.api("GET", f"/pulls/{number}")["mergeable"], "the check for conflicts")
            self.api("POST", f"/pulls/{number}/merge", Do="merge")
        else:
            self.api("PATCH", f"/pulls/{number}", state="closed")
        self.api("DELETE", f"/branches/{branch}")

    def new_issue(self, title="Greet the user"):
        return self.api("POST", "/issues", title=title)

    def new_fork_pr(self):
        """A pull request from the fork of a collaborator, whose runs need no approval."""
        gitea, user = self.gitea, self.gitea.unique("contributor")
        account = {"username": user, "password": PASSWORD, "email": f"{user}@example.invalid"}
        gitea.api("POST", "/admin/users", must_change_password=False, **account)
        self.api("PUT", f"/collaborators/{user}", permission="write")
        token = gitea.new_token(["all"], user)
        fork = Repo(gitea, self.api("POST", "/forks", token=token, name="fork")["full_name"])
        fork.commit("file", "text", new_branch="topic", token=token)
        return self.api("POST", "/pulls", token=token, head=f"{user}:topic", base="main", title="From a fork")

    def new_agit_pr(self, title):
        """A pull request with no branch, which anyone who can read the repository may open."""
        with tempfile.TemporaryDirectory() as folder:
            self._check_out(folder, "main")
            author = ["-c", "user.name=Reader", "-c", "user.email=reader@example.invalid"]
            git(folder, *author, "-c", "maintenance.auto=false", "commit", "--allow-empty", "--message", title)
            git(folder, "push", self.remote, "HEAD:refs/for/main/topic")

    def body(self, number):
        return self.api("GET", f"/pulls/{number}")["body"]

    def set_body(self, number, body):
        self.api("PATCH", f"/pulls/{number}", body=body)

    def rename(self, name):
        self.name = self.api("PATCH", "", name=name)["full_name"]

    def add_workflow(self, file, on):
        self.commit(f".gitea/workflows/{file}", f"on: {on}\njobs: {{job: {{runs-on: lab, steps: [run: 'true']}}}}\n")

    def start_job(self):
        """Dispatch a run and hold its job, as a runner does."""
        if not self.api("GET", "/actions/workflows")["workflows"]:
            self.add_workflow("held.yml", "workflow_dispatch")
        self.api("POST", "/actions/workflows/held.yml/dispatches", ref="main")
        return self.take_job()

    def take_job(self):
        if not self._runner:
            secret = self.api("POST", "/actions/runners/registration-token")["token"]
            runner = self.as_runner("Register", name="lab", token=secret, labels=["lab"], version="0")["runner"]
            self._runner = {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}
        return Job(self, _wait_for(lambda: self.as_runner("FetchTask").get("task"), "a job"))

    def as_runner(self, method, **fields):
        url = f"{self.gitea.url}/api/actions/runner.v1.RunnerService/{method}"
        reply = requests.post(url, json=fields, headers=self._runner, timeout=60)
        assert reply.ok, (method, reply.status_code, reply.text)
        return reply.json()


class Job:
    """A running job. Its tokens work until `finish`."""

    def __init__(self, repo, task):
        self.repo = repo
        self._task = task
        self.context = task["context"]
        self.run_id = int(self.context["run_id"])
        self.run_number = int(self.context["run_number"])

    def environ(self, folder=None):
        """What the runner would set, with the job's own token. Given a folder, the event is saved there."""
        url = self.repo.gitea.url
        environ = self.repo.environ() | {
            "ACT": "true",
            "GITEA_ACTIONS": "true",
            "GITHUB_TOKEN": self.context["token"],
            "GITHUB_RUN_ID": str(self.run_id),
            "GITHUB_RUN_NUMBER": str(self.run_number),
            "GITHUB_WORKFLOW": self.context["workflow"],
            "GITHUB_JOB": self.context["job"],
            "GITHUB_REF": self.context["ref"],
            "GITHUB_EVENT_NAME": self.context["event_name"],
            "ACTIONS_RUNTIME_TOKEN": self.context["gitea_runtime_token"],
            "ACTIONS_RUNTIME_URL": f"{url}/api/actions_pipeline/",
            "ACTIONS_RESULTS_URL": url,
        }
        if folder:
            event = Path(folder, f"event-{self.run_id}.json")
            event.write_text(json.dumps(self.context["event"]), "utf-8")
            environ["GITHUB_EVENT_PATH"] = str(event)
        return environ

    def upload(self, name, folder, version="v4"):
        environ = {"PATH": os.environ["PATH"], "GITHUB_WORKSPACE": str(folder), **self.environ()}
        done = subprocess.run(upload_command(name, folder, version), env=environ, capture_output=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr

    def finish(self):
        self.repo.as_runner("UpdateTask", state={"id": self._task["id"], "result": "RESULT_SUCCESS"})
