"""Factory's SQLite store, read as the NDJSON that it mirrors."""

import os
import re
from collections.abc import Iterator
from contextlib import closing

from runcost_action.agents.shared.session import Caveat
from runcost_action.files.listing import SQLITE, LogFile, cannot_read

_ANY_TABLE = re.compile(rb"CREATE TABLE")
_EVENTS_TABLE = re.compile(rb"CREATE TABLE \W?events\W?\s*\(\s*\W?run_id\b[^)]*\bseq\b[^)]*\bpayload\b")
_SCHEMA_BYTES = 2**18  # A new database's first write is its schema.
# A payload that is not JSON becomes null, which is reported as damage.
_ENVELOPES = """
    SELECT CAST(
        '{"runId":' || json_quote(run_id) || ',"seq":' || json_quote(seq) || ',"ts":' || json_quote(ts) || ',"payload":'
        || CASE WHEN json_valid(CAST(payload AS TEXT)) THEN payload ELSE 'null' END || '}' AS BLOB)
    FROM events ORDER BY run_id, seq
"""

WAL_MISSING = Caveat("factory-wal-missing", "A Factory store is empty without its `-wal` file. Upload both.")


def is_store(file: LogFile, head: bytes) -> bool:
    """Judged by the schema's text, so that no other program's database is copied or opened."""
    if not head.startswith(SQLITE):
        return False
    if not _ANY_TABLE.search(head) and (wal := file.sibling("-wal")):
        with wal.open() as stream:
            head = stream.read(_SCHEMA_BYTES)
    return _EVENTS_TABLE.search(head) is not None


def lacks_its_wal(file: LogFile, head: bytes) -> bool:
    is_empty = head.startswith(SQLITE) and not _ANY_TABLE.search(head)
    return is_empty and "factory" in file.name.rpartition("/")[2] and not file.sibling("-wal")


def read_events(file: LogFile) -> Iterator[bytes]:
    """Reads a copy, because even a read-only connection writes beside a database in WAL mode."""
    import shutil
    import sqlite3
    import tempfile

    with tempfile.TemporaryDirectory(prefix="run-cost-") as folder:
        for name, part in (("store", file), ("store-wal", file.sibling("-wal"))):
            if part and not part.link:
                with part.open() as stream, open(os.path.join(folder, name), "wb") as copy:
                    shutil.copyfileobj(stream, copy)
        try:
            with closing(sqlite3.connect(os.path.join(folder, "store"))) as store:
                for (envelope,) in store.execute(_ENVELOPES):
                    yield envelope
        except sqlite3.Error as error:
            raise cannot_read(file.name, error) from error
