import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runcost_action.errors import SettingError
from runcost_action.forge.config import ForgeConfig
from runcost_action.forge.pull_requests import Reference, parse_reference
from runcost_action.urls import named_pull_request, plain_pull_request

CONFIG = ForgeConfig("https://api.github.com", "https://github.com", "author/demo")
URL = "https://github.com/author/demo/pull/12"


@pytest.mark.parametrize("text", ["12", "#12", " 12\r\n", URL, f"{URL}/"])
def test_the_ways_to_name_a_pull_request(text):
    assert parse_reference(text, CONFIG) == Reference(12, URL)


def test_letter_case_and_either_route_are_accepted():
    assert parse_reference("HTTPS://GitHub.com/Author/DEMO/pulls/12", CONFIG).number == 12


@pytest.mark.parametrize(
    "text",
    [
        *("", "0", "-1", "1.5", "\uff11\uff12", "9" * 30, "author/demo#12"),
        *(URL + tail for tail in ("/files", "?secret=1", "?", "#top", "//", "\n13")),
        "https://user:secret@github.com/author/demo/pull/12",
        "https://github.com/author/demo/issues/12",
        "https://github.com/other/repo/../../author/demo/pull/12",
        "https://github.com\\@forge.test/author/demo/pull/12",
        "ftp://github.com/author/demo/pull/12",
    ],
)
def test_anything_else_is_refused_and_not_repeated(text):
    with pytest.raises(SettingError, match="neither a number nor") as refusal:
        parse_reference(text, CONFIG)
    assert "secret" not in str(refusal.value)
    assert named_pull_request(text) is None


def test_another_repository_is_refused_naming_both():
    with pytest.raises(SettingError, match="of author/demo-2, not of author/demo"):
        parse_reference("https://github.com/author/demo-2/pull/12", CONFIG)


def test_a_url_in_a_log_needs_no_config():
    assert named_pull_request("http://forge:3000/git/Other/Repo/pulls/4/") == ("other/repo", 4)


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.integers(0, len(URL)), st.integers(0, 3), st.text(max_size=4) | st.text("/@:#?[].%\\0", max_size=4))
def test_a_mangled_url_is_our_repositorys_or_our_error(position, dropped, inserted):
    try:
        reference = parse_reference(URL[:position] + inserted + URL[position + dropped :], CONFIG)
    except SettingError:
        return
    assert named_pull_request(reference.url) == ("author/demo", reference.number)


@pytest.mark.parametrize(
    "tail", ["", "/", "/files", "/files/ab12..cd34", "/commits", "?w=1", "/files?w=1#diff-1", "#c-3"]
)
def test_a_url_copied_from_the_browser_names_its_pull_request(tail):
    url = "https://github.com/owner/name/pull/12"
    assert plain_pull_request(url + tail) == url


@pytest.mark.parametrize("text", ["#12", "https://me:secret@github.com/owner/name/pull/12/files"])
def test_other_text_is_left_for_the_check(text):
    assert plain_pull_request(text) == text
