"""Stream downloads to disk, within the limits on input."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

from runcost_action.errors import ForgeError
from runcost_action.forge.config import ForgeConfig
from runcost_action.forge.deadline import in_time
from runcost_action.forge.http import TIMEOUT_SECONDS, Bearer, Purpose, Reply, check, reaching
from runcost_action.forge.protocol import Forge
from runcost_action.forge.retry import TransientError
from runcost_action.limits import check_size

Progress = Callable[[int, int | None], None]

_CHUNK_BYTES = 2**18


class Transfer:
    """All downloads for one report, which count towards the limits together."""

    def __init__(self, forge: Forge, config: ForgeConfig, progress: Progress, total_bytes: int | None) -> None:
        check_size(total_bytes=total_bytes or 0)
        self._forge = forge
        self._config = config
        self._progress = progress
        self._total_bytes = total_bytes
        self._saved_bytes = 0
        self._files = 0

    def expect_files(self, count: int) -> None:
        self._files += count
        check_size(files=self._files)

    def save(self, artifact: str, url: str, token: str, target: Path, digest: str | None = None) -> None:
        """Each attempt starts at `url`, because the link that it redirects to lasts only a minute."""
        purpose = Purpose(f"download the artifact {artifact}", "actions: read")
        stream = partial(self._stream, purpose, url, token, target, digest)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.touch()
            self._saved_bytes += self._forge.retry(
                lambda: in_time(purpose.action, stream, lambda: target.stat().st_size)
            )
        except OSError as error:
            raise ForgeError(
                f"Could not save the artifact {artifact}: {error.strerror}.", "Check the disk's free space."
            ) from None

    def _stream(self, purpose: Purpose, url: str, token: str, target: Path, digest: str | None) -> int:
        size = 0
        checksum = hashlib.sha256() if digest and digest.startswith("sha256:") else None
        with (
            reaching(url, purpose),
            self._forge.session.get(url, auth=Bearer(token), stream=True, timeout=TIMEOUT_SECONDS) as response,
            target.open("wb") as file,
        ):
            if response.status_code != 200:
                if response.history and response.status_code in (401, 403):
                    raise TransientError(f"Could not {purpose.action}: the storage server refused its signed link.")
                check(Reply.of(response), purpose, self._config)
            if (length := response.headers.get("content-length", "")).isdecimal():
                check_size(total_bytes=self._saved_bytes + int(length))
            for chunk in response.iter_content(_CHUNK_BYTES):
                size += len(chunk)
                check_size(total_bytes=self._saved_bytes + size)
                file.write(chunk)
                if checksum:
                    checksum.update(chunk)
                self._progress(self._saved_bytes + size, self._total_bytes)
        if checksum and digest != f"sha256:{checksum.hexdigest()}":
            raise TransientError(f"Could not {purpose.action}: its SHA-256 digest is not the one listed.", attempts=2)
        return size
