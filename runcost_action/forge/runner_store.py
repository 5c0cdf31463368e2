"""The artifact API that Forgejo, Gitea and act offer a running job. Its v3 routes serve v4 uploads too."""

from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Generic, TypeVar
from urllib.parse import quote

import msgspec

from runcost_action.errors import ForgeError
from runcost_action.forge.config import ForgeConfig
from runcost_action.forge.deadline import in_time
from runcost_action.forge.http import TIMEOUT_SECONDS, Bearer, Purpose, RefusedError, Reply, check, decode, reaching
from runcost_action.forge.protocol import Forge
from runcost_action.forge.retry import TransientError
from runcost_action.forge.transfer import Transfer

T = TypeVar("T")

_ROUTES = "/_apis/pipelines/"
_USE_PATH = "Give the logs as `path` instead."


class Container(msgspec.Struct, rename="camel"):
    name: str
    file_container_resource_url: str


class _Item(msgspec.Struct, rename="camel"):
    path: str
    item_type: str
    content_location: str = ""


class _Values(msgspec.Struct, Generic[T]):
    value: list[T] | None = None


class RunnerStore:
    def __init__(self, forge: Forge, config: ForgeConfig) -> None:
        self._forge = forge
        self._config = config

    def containers(self, run_id: int) -> list[Container]:
        purpose = Purpose(f"list the artifacts of run {run_id}", "actions: read")
        url = f"{self._config.runtime_url}{_ROUTES}workflows/{run_id}/artifacts?api-version=6.0-preview"
        try:
            return self._list(purpose, url, _Values[Container])
        except (RefusedError, TransientError) as error:
            # For a run with no artifacts the forges answer 404, and act drops the connection.
            if self._config.plain_act or (isinstance(error, RefusedError) and error.status == 404):
                return []
            raise

    def save(self, container: Container, target: Path, transfer: Transfer) -> Path:
        """Save the files under `target`. Gives that folder, or the zip that a v4 upload consists of."""
        name = container.name
        url = self._own(container.file_container_resource_url)
        if url is None:
            raise ForgeError(f"The runner lists the artifact {name} on another server.", _USE_PATH)
        purpose = Purpose(f"list the files of the artifact {name}", "actions: read")
        items = self._list(purpose, f"{url}?itemPath={quote(name, safe='')}", _Values[_Item])
        files = {_inside(name, item.path): item.content_location for item in items if item.item_type == "file"}
        transfer.expect_files(len(files))
        for path, link in files.items():
            if own := self._own(link):
                transfer.save(name, own, self._config.runtime_token, target / path)
            else:
                transfer.save(name, link, "", target / path)
                _refuse_gzip(name, target / path)
        target.mkdir(parents=True, exist_ok=True)
        return target / f"{name}.zip" if list(files) == [Path(f"{name}.zip")] else target

    def _own(self, link: str) -> str | None:
        """A link to the store itself, at the address that the runner gave us. Only these get the token."""
        base = self._config.runtime_url
        if self._config.plain_act and link.startswith(base + "/"):
            return base + quote(link.removeprefix(base))  # act does not escape file names
        _, own, route = link.partition(_ROUTES)
        return base + _ROUTES + route if own else None

    def _list(self, purpose: Purpose, url: str, shape: type[_Values[T]]) -> list[T]:
        get = partial(self._forge.session.get, url, auth=Bearer(self._config.runtime_token), timeout=TIMEOUT_SECONDS)

        def attempt() -> list[T]:
            with reaching(url, purpose):
                reply = Reply.of(in_time(purpose.action, get))
            return decode(check(reply, purpose, self._config), shape, purpose).value or []

        return self._forge.retry(attempt)


def _inside(artifact: str, item_path: str) -> Path:
    # Windows's rules are the stricter: both slashes separate, and a colon can name a drive.
    path = PureWindowsPath(item_path)
    parts = path.parts[1:] if path.parts[:1] == (artifact,) else path.parts
    if path.anchor or not parts or any(not part.strip(". ") or ":" in part or "\0" in part for part in parts):
        raise ForgeError(f"The artifact {artifact} has a file whose path could lead outside it.", "Upload it again.")
    return Path(*parts)


def _refuse_gzip(artifact: str, file: Path) -> None:
    """Object storage may serve a v3 file still compressed, and a log in that state would go uncounted."""
    with file.open("rb") as stream:
        if stream.read(2) == b"\x1f\x8b" and file.suffix != ".gz":
            raise ForgeError(f"The storage server sends the files of {artifact} still compressed.", _USE_PATH)
