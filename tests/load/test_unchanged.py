import pytest

from runcost_action.errors import InputError
from runcost_action.files.listing import Source, list_files
from runcost_action.load import unchanged


@pytest.fixture
def sources(tmp_path, monkeypatch):
    monkeypatch.setattr(unchanged, "FILES_FOR_A_PROCESS", 1)
    monkeypatch.setattr(unchanged, "usable_cores", lambda: 2)
    for name in ("plan", "my build"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "é.jsonl").write_text("{}\n")
    return [Source(str(tmp_path / "plan")), Source(str(tmp_path / "my build"), artifact="build")]


def test_another_process_confirms_that_nothing_changed(sources, monkeypatch):
    checks = []
    monkeypatch.setattr(unchanged, "check_unchanged", lambda *arguments: checks.append(arguments))
    with unchanged.checking_unchanged(sources, list_files(sources)):
        pass
    assert not checks


@pytest.mark.parametrize("name", ["é.jsonl", "new.jsonl"])
@pytest.mark.parametrize("has_interpreter", [True, False])
def test_a_change_is_named(sources, tmp_path, monkeypatch, name, has_interpreter):
    before = list_files(sources)
    (tmp_path / "plan" / name).write_text("{}\n{}\n")
    if not has_interpreter:
        monkeypatch.setattr("sys.executable", str(tmp_path / "missing"))
    with pytest.raises(InputError, match=f"changed while.*{name}"), unchanged.checking_unchanged(sources, before):
        pass
