"""Private folders that are built once, named by their content, and shared by later jobs."""

import hashlib
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path


class Cache:
    """Folders below the first of `roots` that can be written."""

    def __init__(self, roots: Sequence[Path]) -> None:
        self._homes = [root.absolute() / "run-cost" for root in roots]

    def folder(self, name: str, key: Iterable[bytes], build: Callable[[Path], object]) -> Path:
        """The folder for this key. If there is none, `build` creates the path it is given, and may litter beside it."""
        digest = hashlib.sha256(b"\0".join(key)).hexdigest()[:16]
        candidates = [home / f"{name}-{digest}" for home in self._homes]
        for folder in candidates:
            with suppress(PermissionError):
                if folder.is_dir():
                    return folder
        for folder in candidates:
            try:
                folder.parent.mkdir(parents=True, exist_ok=True)
                scratch = tempfile.TemporaryDirectory(dir=folder.parent, ignore_cleanup_errors=True)
            except OSError:
                continue
            with scratch:
                built = Path(scratch.name, name)
                build(built)
                _publish(built, folder)
            return folder
        raise OSError("no folder for its packages can be created")

    def copy_of(self, package: Path) -> Path:
        """A folder for sys.path that holds `package`.

        Runners unpack the action afresh for each job, so only a copy can keep its bytecode.
        """
        files = sorted(path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
        key = (part for path in files for part in (bytes(path.relative_to(package)), path.read_bytes()))
        bytecode = shutil.ignore_patterns("__pycache__")
        return self.folder("source", key, lambda copy: shutil.copytree(package, copy / package.name, ignore=bytecode))


def _publish(built: Path, folder: Path) -> None:
    """A rename shows other jobs the whole folder or nothing. If one of them was first, its folder is as good."""
    try:
        built.rename(folder)
    except OSError:
        if not folder.is_dir():
            raise
