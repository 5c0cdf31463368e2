"""The port and token of `run-cost view`. The same command gets the same ones, so an open page outlives a restart."""

import hmac
import os
import secrets
from contextlib import suppress
from pathlib import Path

from runcost_action.files.listing import Source

_KEY_FILE = ".local/state/run-cost/view-key"  # In the user's home.
_KEY_BYTES = 32
_PORTS = range(20_000, 30_000)  # Below those that systems hand out to outgoing connections.
_TRIED_PORTS = 5


class Addresses:
    def __init__(self, sources: list[Source], home: Path | None) -> None:
        """`home` is None for a user who has no home folder."""
        paths = ascii([os.path.abspath(source.path) for source in sources])
        self._secret = sign(_users_key(home).hex(), paths)

    def ports(self) -> list[int]:
        """The ports to try, in order. The last, 0, is any free one."""
        first = int(sign(self._secret, "ports"), 16) % (len(_PORTS) - _TRIED_PORTS)
        return [*_PORTS[first : first + _TRIED_PORTS], 0]

    def token(self, port: int) -> str:
        return sign(self._secret, f"token {port}")[:48]


def sign(key: str, text: str) -> str:
    return hmac.new(key.encode(), text.encode(), "sha256").hexdigest()


def _users_key(home: Path | None) -> bytes:
    """Made once, in a file that only the user can read. Without such a file, each start has a key of its own."""
    key = secrets.token_bytes(_KEY_BYTES)
    if home is None:
        return key
    with suppress(OSError):
        path = home / _KEY_FILE
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        if len(stored := path.read_bytes()) == _KEY_BYTES:
            return stored
        path.write_bytes(key)
    return key
