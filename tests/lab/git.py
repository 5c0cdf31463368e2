"""git as the tests use it: to serve a repository over HTTP, and to look at or change a branch from outside."""

import os
import subprocess
import tempfile
from email.parser import BytesHeaderParser
from pathlib import Path
from urllib.parse import urlencode

from tests.lab.server import Reply
from tests.lab.tools import require


def git(folder, *arguments, stdin=b"", **variables):
    environ = {"PATH": os.environ["PATH"], "HOME": str(folder), "GIT_CONFIG_NOSYSTEM": "1", **variables}
    environ["SYSTEMROOT"] = os.environ.get("SYSTEMROOT", "")
    done = subprocess.run([require("git"), *arguments], cwd=folder, env=environ, input=stdin, capture_output=True)
    assert done.returncode == 0 or arguments[0] == "http-backend", done.stderr
    return done.stdout


def serve(folder, request, route):
    """Answer a request of git's protocol from the bare repository in `folder`."""
    output = git(
        folder,
        "http-backend",
        stdin=request.body,
        GIT_PROJECT_ROOT=str(folder),
        GIT_HTTP_EXPORT_ALL="1",
        REMOTE_USER="job",
        REQUEST_METHOD=request.method,
        PATH_INFO=route,
        QUERY_STRING=urlencode(request.query),
        CONTENT_TYPE=request.headers.get("Content-Type", ""),
        HTTP_CONTENT_ENCODING=request.headers.get("Content-Encoding", ""),
        HTTP_GIT_PROTOCOL=request.headers.get("Git-Protocol", ""),
    )
    head, _, body = output.partition(b"\r\n\r\n")
    headers = BytesHeaderParser().parsebytes(head)
    return Reply(int(headers.get("Status", "200")[:3]), body, tuple(headers.items()))


class Branches:
    """For a forge whose `remote` is an address that git can fetch from and push to."""

    def ledger_files(self, name):
        """The content of each file on a branch or full ref, by path. Empty if there is no such ref."""
        with tempfile.TemporaryDirectory() as folder:
            self._check_out(folder, name)
            paths = git(folder, "ls-files", "-z").decode().split("\0")[:-1]
            return {path: Path(folder, path).read_bytes() for path in paths}

    def add_files(self, name, files):
        """Commit a mapping from paths to bytes on a branch or full ref, which need not exist."""
        with tempfile.TemporaryDirectory() as folder:
            ref = self._check_out(folder, name)
            for path, content in files.items():
                Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, path).write_bytes(content)
            git(folder, "add", "--all")
            author = ["-c", "user.name=Author", "-c", "user.email=author@example.invalid", "-c", "gc.auto=0"]
            git(folder, *author, "-c", "maintenance.auto=false", "commit", "--message", "Add files")
            git(folder, "push", self.remote, f"HEAD:{ref}")

    def refs(self):
        with tempfile.TemporaryDirectory() as folder:
            lines = git(folder, "ls-remote", self.remote).decode().splitlines()
        return {ref: commit for commit, ref in map(str.split, lines)}

    def _check_out(self, folder, name):
        ref = name if name.startswith("refs/") else f"refs/heads/{name}"
        git(folder, "init")
        if ref in self.refs():
            git(folder, "pull", self.remote, ref)
        return ref
