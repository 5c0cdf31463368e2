"""Install lock files into a folder, with whichever installer the runner has."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from startup.cache import Cache

TIMEOUT_SECONDS = 180

# An installer sees only these variables: no token reaches it, and no setting meant for the caller's own installs.
_PASSED_ON = re.compile(
    r"""
    PATH | HOME | LANG | LC_\w+ | TMPDIR | TE?MP | XDG_CONFIG_(HOME|DIRS) | (DY)?LD_LIBRARY_PATH | APT_CONFIG
    | SYSTEM(ROOT|DRIVE) | USERPROFILE | (LOCAL)?APPDATA | PROGRAMDATA | ALLUSERSPROFILE | PROCESSOR_ARCHITECTURE
    | NoDefaultCurrentDirectoryInExePath
    | (HTTPS?|ALL|NO)_PROXY | NETRC | SSL_(CERT_FILE|CERT_DIR|CLIENT_CERT) | (REQUESTS|CURL)_CA_BUNDLE
    | (PIP|UV)_((EXTRA_)?INDEX_URL | FIND_LINKS | CONFIG_FILE | KEYRING_PROVIDER)
    | PIP_(NO_INDEX | TRUSTED_HOST | PROXY | (CLIENT_)?CERT | (DEFAULT_)?TIMEOUT | RETRIES)
    | UV_((DEFAULT_)?INDEX | INDEX_STRATEGY | INDEX_\w+_(USERNAME|PASSWORD) | INSECURE_HOST | OFFLINE | NO_CONFIG
          | NATIVE_TLS | SYSTEM_CERTS | TLS_CA_STORE | HTTP_(TIMEOUT|RETRIES))
    """,
    re.VERBOSE | re.IGNORECASE,
)
_PIP_INDEX = {"PIP_INDEX_URL", "PIP_NO_INDEX", "PIP_CONFIG_FILE"}
_UV_INDEX = {"UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_OFFLINE", "UV_CONFIG_FILE"}
_LOCKED_WHEELS = ("--quiet", "--no-deps", "--require-hashes", "--only-binary=:all:", "--no-cache-dir")

_INDEX_REMEDY = (
    "Check that the runner can reach its Python package index, or name a mirror in PIP_INDEX_URL, "
    "and that the first Python on PATH is CPython 3.10 to 3.15."
)
_INSTALLER_REMEDY = "Install pip or uv in an earlier step, or use an image that has one."


class InstallError(ImportError):
    """A package cannot be installed. Code that can do without it catches ImportError."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause} {remedy}")
        self.remedy = remedy  # Tells the action that the message needs no advice added.


class Installer:
    def __init__(self, cache: Cache, environ: Mapping[str, str]) -> None:
        self._cache = cache
        self._workspace = Path(environ.get("GITHUB_WORKSPACE") or ".").resolve()
        self._environ = {name: value for name, value in environ.items() if value and _PASSED_ON.fullmatch(name)}
        # These two override pip.conf, which is read for its index.
        self._environ |= {"PIP_REQUIRE_VIRTUALENV": "false", "PIP_CONSTRAINT": os.devnull}

    def install(self, locks: Sequence[Path], target: Path) -> None:
        # Neither installer reads the other's settings: an index that is named for only one of them chooses it.
        for_pip, for_uv = (not names.isdisjoint(self._environ) for names in (_PIP_INDEX, _UV_INDEX))
        uv = self._find("uv")
        if uv and for_uv:
            return self._with_uv(uv, locks, target)
        if uv and not for_pip:
            with suppress(InstallError):  # the only reachable index may be in pip.conf
                return self._with_uv(uv, locks, target)
            shutil.rmtree(target, ignore_errors=True)
        return self._with_pip(locks, target)

    def _find(self, name: str) -> str | None:
        """A program on PATH that is outside the workspace. On Windows, `shutil.which` would look there first."""
        for folder in os.get_exec_path(self._environ):
            program = Path(folder, f"{name}.exe" if os.name == "nt" else name).absolute()
            if shutil.which(str(program)) and self._workspace not in program.resolve().parents:
                return str(program)
        return None

    def _with_uv(self, uv: str, locks: Sequence[Path], target: Path) -> None:
        # uv reads the nearest project's settings. An empty file ends its search before it meets the caller's.
        target.with_name("uv.toml").touch()
        command = [uv, "pip", "install", "--python", sys.executable, "--link-mode=copy"]
        self._install("uv", command, locks, target, cwd=target.parent)

    def _with_pip(self, locks: Sequence[Path], target: Path) -> None:
        options = ["--no-compile", "--no-user", "--prefix=", "--no-input", "--disable-pip-version-check"]
        self._install("pip", [sys.executable, "-I", "-X", "utf8", *self._pip, "install", *options], locks, target)

    def _install(
        self, name: str, command: list[str], locks: Sequence[Path], target: Path, cwd: Path | None = None
    ) -> None:
        requirements = [argument for lock in locks for argument in ("-r", str(lock))]
        failure = self._failure_of([*command, *_LOCKED_WHEELS, "--target", str(target), *requirements], cwd)
        if failure or not any(target.glob("*.dist-info")):
            cause = (
                f"{name} could not install run-cost's {target.name} packages ({failure or 'nothing was installed'})."
            )
            raise InstallError(cause, _INDEX_REMEDY)

    @cached_property
    def _pip(self) -> list[str]:
        """Python's arguments for running pip, which also works straight from its wheel."""
        if not self._failure_of([sys.executable, "-I", "-c", "import pip"]):
            return ["-m", "pip"]
        wheel = next(Path(sysconfig.get_path("stdlib"), "ensurepip").rglob("pip-*.whl"), None)
        if wheel is None:
            wheel = next(self._cache.folder("pip", [sys.version.encode()], self._unpack_debians_pip).rglob("pip-*.whl"))
        return [str(wheel / "pip")]

    def _unpack_debians_pip(self, target: Path) -> None:
        """Debian's Python comes without pip. Private lists let apt fetch it without root, and change nothing."""
        apt_get, dpkg_deb = self._find("apt-get"), self._find("dpkg-deb")
        if not (apt_get and dpkg_deb):
            raise InstallError(
                "run-cost needs pip or uv to install its packages, and found neither.", _INSTALLER_REMEDY
            )
        scratch = target.parent
        (scratch / "partial").mkdir()
        apt = [apt_get, "-qq", "-c", str(Path(__file__).with_name("apt.conf"))]
        apt += ["-o", f"Dir::State::Lists={scratch}", "-o", f"Dir::Cache={scratch}"]
        # An unrelated source may fail to update, so only the download decides.
        update = self._failure_of([*apt, "update"])
        failure = self._failure_of([*apt, "download", "python3-pip-whl"], scratch)
        if not failure:
            failure = self._failure_of([dpkg_deb, "-x", str(next(scratch.glob("*.deb"))), str(target)])
        if failure:
            cause = f"This Python has no pip, and apt could not download it ({update or failure})."
            raise InstallError(cause, _INSTALLER_REMEDY)

    def _failure_of(self, command: list[str], cwd: Path | None = None) -> str | None:
        """Run a program in silence, and say why it failed if it did."""
        try:
            subprocess.run(
                command,
                cwd=cwd,
                env=self._environ,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=TIMEOUT_SECONDS,
                check=True,
            )
        except subprocess.CalledProcessError as error:
            return _last_words(error.output.decode(errors="replace")) or f"exit status {error.returncode}"
        except subprocess.TimeoutExpired:
            return f"no answer in {TIMEOUT_SECONDS} seconds"
        except OSError as error:
            return str(error)
        return None


def _last_words(output: str) -> str:
    """The end of the output on one line, without addresses: any part of an index's URL can be a credential."""
    words = ("<address>" if "/" in word or "@" in word else word for word in output.split())
    return " ".join(words)[-500:]
