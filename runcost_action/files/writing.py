"""Writes a file whole or not at all."""

import os
from collections.abc import Iterable
from contextlib import suppress


def replace_file(path: str, chunks: Iterable[bytes]) -> None:
    """The old file stays until the new one is whole, so a full disk costs nothing."""
    draft = f"{path}.{os.getpid()}.tmp"
    try:
        with open(draft, "xb") as stream:
            if os.path.exists(path):
                os.chmod(draft, os.stat(path).st_mode)
            stream.writelines(chunks)
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)
