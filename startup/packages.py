"""Put locked packages on sys.path when they are first needed."""

import platform
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from startup.cache import Cache
from startup.installer import Installer


class LockedPackages:
    """An import hook: the first `import yaml` installs locks/yaml.txt, so a run pays only for what it uses."""

    def __init__(self, cache: Cache, environ: Mapping[str, str]) -> None:
        self._cache = cache
        self._installer = Installer(cache, environ)
        self._locks = {lock.stem: lock for lock in Path(__file__).with_name("locks").glob("*.txt")}
        # Containers with different C libraries can share one tool cache.
        self._interpreter = repr((sys.version, EXTENSION_SUFFIXES, platform.machine(), platform.libc_ver())).encode()

    def add(self, names: Sequence[str]) -> None:
        locks = [self._locks[name] for name in names]
        key = [self._interpreter, *(lock.read_bytes() for lock in locks)]
        folder = self._cache.folder("+".join(names), key, lambda target: self._installer.install(locks, target))
        sys.path.insert(1, str(folder))

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self._locks:
            return None
        self.add([name])
        return PathFinder.find_spec(name)
