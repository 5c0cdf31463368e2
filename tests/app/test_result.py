import pytest

from runcost_action.app.result import Result
from startup.installer import InstallError


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (InstallError("The index is down.", "Name a mirror."), "The index is down. Name a mirror."),
        (ImportError("No module named 'jinja2'."), "No module named 'jinja2'. Install run-cost again."),
    ],
)
def test_a_missing_library_is_reported_with_one_remedy(error, said):
    with (result := Result()).recording_failure():
        raise error
    assert list(map(str, result.errors)) == [said]
