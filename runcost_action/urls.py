"""Take apart the web address of a repository, pull request or workflow run."""

import re
from typing import NamedTuple

NUMBER = r"[1-9][0-9]{0,17}"
_NAME = r"(?!\.\.?(?:/|$))[\w.-]+"
REPOSITORY = rf"{_NAME}/{_NAME}"
SERVER = r"https?://(?:[\w-]+(?:\.[\w-]+)*\.?|\[[0-9a-f:]+\])(?::[0-9]{1,5})?(?:/(?!\.\.?(?:/|$))[\w.~%-]+)*"

_FLAGS = re.ASCII | re.IGNORECASE
_REPOSITORY = re.compile(rf"({SERVER})/({REPOSITORY})", _FLAGS)
_PULL_REQUEST = re.compile(rf"({SERVER})/({REPOSITORY})/pulls?/({NUMBER})/?", _FLAGS)
_ISSUE = re.compile(rf"({SERVER})/({REPOSITORY})/issues/({NUMBER})(?:[/?#]\S*)?", _FLAGS)
# The address bar often shows one of the run's jobs or attempts.
_RUN = re.compile(rf"({SERVER})/({REPOSITORY})/actions/runs/({NUMBER})(?:[/?#]\S*)?", _FLAGS)


class Address(NamedTuple):
    server: str
    repository: str
    number: int = 0  # of the pull request or workflow run

    def is_on(self, server: str) -> bool:
        return _canonical(self.server) == _canonical(server)

    def is_in(self, repository: str) -> bool:
        return self.repository.lower() == repository.lower()


def repository_address(url: str) -> Address | None:
    match = _REPOSITORY.fullmatch(url)
    return Address(match[1], match[2]) if match else None


def pull_request_address(url: str) -> Address | None:
    return _parse(_PULL_REQUEST, url)


def plain_pull_request(text: str) -> str:
    """A pull request's URL as copied from a browser, without its tab, query and fragment. Other text stays as it is."""
    plain = re.sub(r"(/pulls?/[0-9]+)(?:/(?:files|changes|commits|checks)(?:/[\w.]*)?|/)?(?:[?#]\S*)?$", r"\1", text)
    return plain if pull_request_address(plain) else text


def named_pull_request(url: str | None) -> tuple[str, int] | None:
    """The lower-cased repository and the number in a pull request's URL."""
    address = pull_request_address(url or "")
    return (address.repository.lower(), address.number) if address else None


def issue_address(url: str) -> Address | None:
    return _parse(_ISSUE, url)


def run_address(url: str) -> Address | None:
    return _parse(_RUN, url)


def _parse(pattern: re.Pattern[str], url: str) -> Address | None:
    match = pattern.fullmatch(url.strip())
    return Address(match[1], match[2], int(match[3])) if match else None


def _canonical(server: str) -> str:
    default_port = "443" if server.lower().startswith("https:") else "80"
    return re.sub(rf":{default_port}(?=/|$)", "", server.lower())
