"""Compiled templates are kept between processes."""

import jinja2

from runcost_action.page.html import _CompiledTemplates


def rendered(folder, source):
    compiled = _CompiledTemplates()
    compiled.directory = str(folder)
    templates = jinja2.Environment(loader=jinja2.DictLoader({"page": source}), bytecode_cache=compiled)
    return templates.get_template("page").render()


def test_a_changed_template_is_compiled_again(tmp_path):
    assert rendered(tmp_path / "kept", "{{ 1 + 1 }}") == "2"
    assert len(list((tmp_path / "kept").iterdir())) == 1
    assert rendered(tmp_path / "kept", "{{ 1 + 2 }}") == "3"


def test_a_page_is_written_where_nothing_can_be_kept(tmp_path):
    (tmp_path / "file").write_text("No folder can be made below a file, even by root.")
    assert rendered(tmp_path / "file/kept", "{{ 1 + 1 }}") == "2"
