"""Compressed files, tars, archives inside the input, and UTF-16."""

import gzip
import io
import json
import lzma
import os
import subprocess
import sys
import tarfile
import tempfile
import zipfile

import pytest
from xopen import xopen

from runcost_action import limits, summarize
from runcost_action.errors import DamagedLogError, LimitError, NoUsageError
from tests.logs import FIXTURES, TWO_RUNS, answer, codes, header, write_log, zip_of


def session(second):
    return b"".join(json.dumps(record).encode() + b"\n" for record in (header(second), answer(f"a{second}", second)))


def tar(members):
    with io.BytesIO() as packed:
        with tarfile.open(fileobj=packed, mode="w") as archive:
            for name, content in members.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
        return packed.getvalue()


def zipped(members):
    with io.BytesIO() as packed:
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return packed.getvalue()


def zstandard(content):
    packed = io.BytesIO()
    with xopen(packed, "wb", format="zst", threads=0) as stream:
        stream.write(content)
    return packed.getvalue()


def costs(report):
    return {stage.stage: stage.estimated_cost_usd for stage in report.stages}


@pytest.fixture(autouse=True)
def scratch(tmp_path_factory, monkeypatch):
    """No test here may leave a scratch folder behind."""
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield
    assert os.listdir(folder) == []


STAGES = {"plan/s.jsonl": session(1), "build/s.jsonl": session(2)}
WIDE = session(1).decode()


@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("s.jsonl.gz", gzip.compress(session(1))),
        ("s.jsonl.xz", lzma.compress(session(1))),
        ("s.jsonl.zst", zstandard(session(1))),
        ("stdin", gzip.compress(session(1))),
        ("s.jsonl", WIDE.encode("utf-16")),
        ("s.log", b"\xfe\xff" + WIDE.replace("\n", "\r\n").encode("utf-16-be")),
        ("s.log.gz", gzip.compress(WIDE.encode("utf-16"))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_packed_log_gives_the_clean_result(tmp_path, monkeypatch, name, content, as_file):
    monkeypatch.delattr(subprocess, "Popen")
    clean = summarize(write_log(tmp_path / "clean/s.jsonl", session(1)))
    log = write_log(tmp_path / "packed" / name, content)
    assert summarize(log if as_file else log.parent) == clean


@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("logs.tar", tar(STAGES)),
        ("logs.tgz", gzip.compress(tar({f"./{name}": content for name, content in STAGES.items()}))),
        ("logs.tar.zst", zstandard(tar(STAGES))),
        ("logs.zip", zipped(STAGES)),
        ("artifact.zip", zipped({"logs.tar.xz": lzma.compress(tar(STAGES))})),
        ("all.tar", tar({"plan.zip": zipped({"s.jsonl": session(1)}), "build.tar": tar({"s.jsonl": session(2)})})),
        ("all.zip", zipped({"plan/x.zip": zipped({"s": session(1)}), "build/s.jsonl.gz": gzip.compress(session(2))})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_archive_keeps_its_stages(tmp_path, name, content, as_file):
    archive = write_log(tmp_path / name, content)
    report = summarize(archive if as_file else tmp_path)
    assert costs(report) == {"plan": 0.5, "build": 0.5}
    assert report.complete


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such a name.")
def test_a_compressed_log_is_read_from_a_path_that_is_not_utf_8(tmp_path):
    log = tmp_path / "s.jsonl"
    write_log(log, header(), answer("a", cost=2))
    (folder := tmp_path / os.fsdecode(b"caf\xe9")).mkdir()
    (folder / "s.jsonl.gz").write_bytes(gzip.compress(log.read_bytes()))
    assert summarize(folder).estimated_cost_usd == 2


def test_a_tar_of_the_folder_that_it_is_named_after_reads_as_that_folder(tmp_path):
    content = gzip.compress(tar({f"logs/{name}": content for name, content in STAGES.items()}))
    assert costs(summarize(write_log(tmp_path / "logs.tar.gz", content))) == {"plan": 0.5, "build": 0.5}


def test_patchmills_runs_are_chosen_inside_a_tar(tmp_path):
    with tarfile.open(tmp_path / "all.tgz", "w:gz") as archive:
        archive.add(TWO_RUNS / "runs", "runs")
    assert summarize(tmp_path) == summarize(TWO_RUNS / "runs")


def test_a_database_is_read_from_a_tar_with_its_journal(tmp_path):
    parts = {path.name: path.read_bytes() for path in FIXTURES.glob("acp/factory-live-store.db*")}
    assert summarize(write_log(tmp_path / "a.tar", tar(parts))) == summarize(FIXTURES / "acp/factory-live-store.db")


def test_a_tars_names_are_labels_only(tmp_path):
    write_log(tmp_path / "in/a.tar", tar({"../../up/s": session(1), str(tmp_path.anchor) + "root/s": session(2)}))
    assert summarize(tmp_path / "in").estimated_cost_usd == 1
    assert os.listdir(tmp_path) == ["in"]


def test_damage_inside_a_compressed_log_names_its_line(tmp_path):
    with pytest.raises(DamagedLogError, match=r"s\.jsonl, line 3"):
        summarize(write_log(tmp_path / "s.jsonl.gz", gzip.compress(session(1) + b'{"type\n')))


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(session(1))[:-12],
        gzip.compress(session(1))[:-8] + bytes(8),
        gzip.compress(tar(STAGES))[:-8] + bytes(8),
        lzma.compress(session(1))[:-20],
        zstandard(session(1))[:-5],
        tar(STAGES)[:1024],
        tar(STAGES)[:1100],
        zipped(STAGES)[:-30],
    ],
    ids=["cut", "checksum", "tar-checksum", "xz", "zst", "tar-between-members", "tar-in-header", "zip"],
)
def test_a_corrupt_one_is_refused_alone_and_marked_beside_a_log(tmp_path, content):
    write_log(tmp_path / "old", content)
    with pytest.raises(NoUsageError, match=r"old: .*corrupt"):
        summarize(tmp_path)
    write_log(tmp_path / "s.jsonl", session(5))
    report = summarize(tmp_path)
    assert report.estimated_cost_usd == 0.5
    assert report.complete is False
    assert codes(report) == ["compressed-log"]


def test_endless_nesting_is_marked(tmp_path):
    content = session(1)
    for _ in range(10):
        content = gzip.compress(content)
    with pytest.raises(NoUsageError, match="inside too many"):
        summarize(write_log(tmp_path / "s.gz", content))


@pytest.mark.parametrize(
    "pack", [gzip.compress, lambda text: gzip.compress(tar({"s": text})), lambda t: zipped({"s": t})]
)
@pytest.mark.parametrize(("limit", "message"), [("MAX_TOTAL_BYTES", "GiB of logs"), ("MAX_EXPANSION_BYTES", "times")])
def test_limits_count_unpacked_bytes(tmp_path, monkeypatch, pack, limit, message):
    write_log(tmp_path / "bomb", pack(b"\n" * 2**22))
    monkeypatch.setattr(limits, limit, 2**20)
    with pytest.raises(LimitError, match=message):
        summarize(tmp_path, allow_partial=True)


def test_a_tars_members_count_as_files(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILES", 10)
    with pytest.raises(LimitError, match="10 files"):
        summarize(write_log(tmp_path / "a.tar", tar({str(number): b"" for number in range(11)})))


def test_zips_and_gzip_are_read_without_isal(tmp_path):
    write_log(tmp_path / "logs/a.jsonl", session(1))
    write_log(tmp_path / "logs/b.jsonl.gz", gzip.compress(session(2)))
    script = "import sys; sys.modules['isal'] = None; import runcost_action as r; print(r.summarize(sys.argv[1]).costs)"
    printed = subprocess.check_output([sys.executable, "-c", script, zip_of(tmp_path / "logs", tmp_path / "a.zip")])
    assert b"amount=1.0," in printed
