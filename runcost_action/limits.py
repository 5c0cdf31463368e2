"""The largest input that run-cost accepts."""

from runcost_action.errors import LimitError

MAX_TOTAL_BYTES = 10 * 2**30
MAX_FILES = 200_000
MAX_RECORD_BYTES = 128 * 2**20

_UPLOAD_LESS = "Upload only the logs of the run to report."


def check_size(files: int = 0, total_bytes: int = 0) -> None:
    if files > MAX_FILES:
        raise LimitError(f"The input is past the limit of {MAX_FILES:,} files.", _UPLOAD_LESS)
    if total_bytes > MAX_TOTAL_BYTES:
        raise LimitError(f"The input is past the limit of {MAX_TOTAL_BYTES >> 30} GiB of logs.", _UPLOAD_LESS)


def check_record(file_name: str, size: int) -> None:
    if size > MAX_RECORD_BYTES:
        raise LimitError(
            f"{file_name} is past the limit of {MAX_RECORD_BYTES >> 20} MiB for one line or JSON document.",
            "Leave that file out of the input.",
        )
