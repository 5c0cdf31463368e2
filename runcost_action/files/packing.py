"""Tells from a file's first bytes whether it has to be unpacked."""

import re
from enum import Enum


class Packing(Enum):
    GZIP = "gz"  # A compression's value is xopen's name for it.
    ZSTANDARD = "zst"
    XZ = "xz"
    BZIP2 = "bz2"
    ZIP = "zip"
    TAR = "tar"
    WIDE_TEXT = "wide"  # UTF-16 or UTF-32, with a byte order mark.


COMPRESSIONS = (Packing.GZIP, Packing.ZSTANDARD, Packing.XZ, Packing.BZIP2)
_MAGIC = re.compile(
    rb"(?P<gz>\x1f\x8b)|(?P<zst>\x28\xb5\x2f\xfd)|(?P<xz>\xfd7zXZ\0)|(?P<bz2>BZh\d1AY)|(?P<zip>PK\x03\x04|PK\x05\x06)"
    rb"|(?P<wide>\xff\xfe|\xfe\xff)|(?P<tar>.{257}ustar(?:\0|  \0))",
    re.DOTALL,
)


def packing_of(head: bytes) -> Packing | None:
    match = _MAGIC.match(head)
    return Packing(match.lastgroup) if match else None
