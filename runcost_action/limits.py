"""The largest input that run-cost accepts."""

from runcost_action.errors import LimitError

MAX_TOTAL_BYTES = 10 * 2**30
MAX_FILES = 200_000
MAX_RECORD_BYTES = 128 * 2**20

# Compressed files may unpack to this much, or to this many times their size. Real logs shrink about tenfold.
MAX_EXPANSION_BYTES = 512 * 2**20
MAX_EXPANSION_RATIO = 200

_GIVE_LESS = "Give run-cost only the logs of the run to report."


def check_size(files: int = 0, total_bytes: int = 0) -> None:
    if files > MAX_FILES:
        raise LimitError(f"The input is past the limit of {MAX_FILES:,} files.", _GIVE_LESS)
    if total_bytes > MAX_TOTAL_BYTES:
        raise LimitError(f"The input is past the limit of {MAX_TOTAL_BYTES >> 30} GiB of logs.", _GIVE_LESS)


def check_expansion(packed_bytes: int, unpacked_bytes: int) -> None:
    if unpacked_bytes > max(MAX_EXPANSION_BYTES, MAX_EXPANSION_RATIO * packed_bytes):
        raise LimitError(
            f"The input's compressed files are past the limit: they unpack to more than {MAX_EXPANSION_BYTES >> 20} "
            f"MiB, and to more than {MAX_EXPANSION_RATIO} times their size.",
            "Leave them out, or unpack them first.",
        )


def check_record(file_name: str, size: int) -> None:
    if size > MAX_RECORD_BYTES:
        raise record_error(file_name)


def record_error(file_name: str) -> LimitError:
    return LimitError(
        f"{file_name} is past the limit of {MAX_RECORD_BYTES >> 20} MiB for one line or JSON document.",
        "Leave that file out of the input.",
    )
