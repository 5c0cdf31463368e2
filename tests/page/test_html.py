"""Compiled templates are kept between processes."""

import jinja2

from runcost_action.page.html import _CompiledTemplates


def rendered(folder, source, **settings):
    compiled = _CompiledTemplates()
    compiled.directory = str(folder)
    templates = jinja2.Environment(loader=jinja2.DictLoader({"page": source}), bytecode_cache=compiled, **settings)
    return templates.get_template("page").render()


def test_a_changed_template_is_compiled_again(tmp_path):
    assert rendered(tmp_path / "kept", "{{ 1 + 1 }}") == "2"
    assert len(list((tmp_path / "kept").iterdir())) == 1
    assert rendered(tmp_path / "kept", "{{ 1 + 2 }}") == "3"


def test_an_upgrade_replaces_what_was_kept(tmp_path, monkeypatch):
    assert rendered(tmp_path, "{{ '<' }}") == "<"
    monkeypatch.setattr(jinja2, "__version__", "99")
    assert rendered(tmp_path, "{{ '<' }}", autoescape=True) == "&lt;"
    assert len(list(tmp_path.iterdir())) == 1


def test_a_kept_file_that_is_cut_short_is_compiled_again(tmp_path):
    rendered(tmp_path, "{{ 1 + 1 }}")
    (kept,) = tmp_path.iterdir()
    kept.write_bytes(kept.read_bytes()[:30])
    assert rendered(tmp_path, "{{ 1 + 1 }}") == "2"


def test_what_is_kept_is_as_readable_as_any_new_file(tmp_path):
    rendered(tmp_path / "kept", "")
    (kept,) = (tmp_path / "kept").iterdir()
    (tmp_path / "new").touch()
    assert kept.stat().st_mode == (tmp_path / "new").stat().st_mode


def test_a_page_is_written_where_nothing_can_be_kept(tmp_path):
    (tmp_path / "file").write_text("No folder can be made below a file, even by root.")
    assert rendered(tmp_path / "file/kept", "{{ 1 + 1 }}") == "2"
