"""Small things that the lab's servers and the tests share."""

import io
import socket
import zipfile
from pathlib import Path

from tests.lab.tools import require


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def zipped(files):
    """A zip of a folder, or of a mapping from names to contents."""
    if isinstance(files, Path):
        files = {path.relative_to(files).as_posix(): path.read_bytes() for path in files.rglob("*") if path.is_file()}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def upload_command(name, folder, version):
    require("upload-clients")
    return [require("node"), str(Path(__file__).with_name("upload.cjs")), version, name, str(folder)]
