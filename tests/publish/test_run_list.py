import pytest
from msgspec.structs import replace

from runcost_action import Cost, Run, summarize
from runcost_action.app.settings import parse_settings
from runcost_action.errors import DescriptionError
from runcost_action.publish import run_list
from runcost_action.publish.description import BLOCK, HISTORY, read_region, splice
from runcost_action.publish.revision import Revision
from tests.logs import FIXTURES, TWO_RUNS, zip_of

WHOLE = parse_settings({"scope": "pull-request"}, [])
SAMPLE = summarize(FIXTURES / "pi/whole-run.pinned")


def run(name, cost=0.00004, currency="USD", **fields):
    totals = {"prompt_tokens": 1000, "output_tokens": 1, "estimated_cost_usd": cost if currency == "USD" else None}
    record = Run(id=name, fingerprint=f"{name}{cost}", costs=(Cost(cost, currency),), **totals | fields)
    return replace(SAMPLE, runs=(record,))


def publish(body, *reports, limit=65_536, url="https://forge.example/owner/repo/actions/runs/12345678901"):
    for report in reports:
        body = Revision(report, WHOLE, url).apply(body, limit)
    return body


def total(body):
    return run_list.total(run_list.parse(read_region(body, HISTORY)))


def test_each_run_counts_once_at_full_precision():
    body = publish("Text", run("a"), run("b"), run("c"), run("a"))
    assert total(body).estimated_cost_usd == pytest.approx(0.00012)
    assert "**Pull request total: $0.0001** over 3 runs" in body
    assert "| [a](https://forge.example/owner/repo/actions/runs/12345678901) | 1,000 | 1 | $0.0000 " in body


def test_the_same_run_replaces_its_row_and_keeps_its_link():
    body = publish(publish("", run("a", 1), run("b", 2)), run("a", 4), url="https://forge.example/rerun")
    assert (total(body).estimated_cost_usd, "rerun" in body) == (6, False)


def test_a_run_is_known_from_any_upload_root_and_from_its_state(tmp_path):
    session_root = zip_of(FIXTURES / "pi/whole-run.pinned", tmp_path / "logs.zip")
    uploads = [summarize(path) for path in (session_root, TWO_RUNS / "runs", TWO_RUNS / "runs/issue-7.json")]
    for order in (uploads, uploads[::-1], uploads[::-2]):
        assert total(publish("", *order)).estimated_cost_usd == pytest.approx(0.18303775)


def test_flags_and_odd_currencies_survive_in_the_list():
    body = publish(
        "", run("a", 1, complete=False), run("b", 2, "--> | @x", list_price=True, unpriced=True), run("c", 4)
    )
    summed = total(body.replace("\n", "\r\n"))
    assert summed.costs == (Cost(5, "USD"), Cost(2, "--> | @x"))
    assert (summed.complete, summed.list_price, summed.unpriced) == (False, True, True)


def test_the_list_outlives_a_rewritten_block_and_the_run_scope():
    body = splice(publish("Text", run("a", 1)), BLOCK, f"{BLOCK.start}\nPatchmill's own\n{BLOCK.end}")
    body = Revision(run("x", 8), parse_settings({}, [])).apply(body)
    assert total(publish(body, run("b", 2))).estimated_cost_usd == 3


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("$1.0000 <", "$0.1000 <"),
        (" 1.0:USD", " 0.1:USD"),
        (" 1.0:USD", " nan:USD"),
        ("| 1,000 |", "| lots |"),
        (" -->", ""),
    ],
)
def test_an_edited_row_is_refused(old, new):
    region = read_region(publish("", run("a", 1)), HISTORY).split("\n")
    with pytest.raises(DescriptionError, match="was edited"):
        run_list.parse("\n".join(line.replace(old, new) if line.startswith("| [a]") else line for line in region))


def test_hundreds_of_runs_fit_and_still_count_once():
    body = publish("x" * 40_000, *(run(f"run-2027-01-02T08-45-{number}Z", 0.5) for number in range(400)))
    body = publish(body, run("run-2027-01-02T08-45-0Z", 0.5))
    assert len(body) <= 65_536
    assert body.startswith("x" * 40_000)
    assert "**Pull request total: $200.0000** over 400 runs" in body


@pytest.mark.parametrize("name", ["Run", "\u200b"])
def test_any_run_id_makes_a_row_that_reads_back(name):
    assert total(publish("", run(name, 1), run("b", 2), url=None)).estimated_cost_usd == 3


def test_a_list_squashed_onto_one_line_is_refused():
    with pytest.raises(DescriptionError, match="was edited"):
        run_list.parse(read_region(publish("", run("a", 1)), HISTORY).replace("\n", " "))


def folded(names):
    return run_list.fold([run_list.row_for(run(name, 1).runs[0], None) for name in names], 1)


def test_runs_lost_from_a_folded_row_are_put_back_or_refused():
    for stale in (folded("ab"), folded("b"), folded("a") + folded("c")):
        assert run_list.total(run_list.restore(stale + folded("x"), folded("abc"))).estimated_cost_usd == 4
    assert run_list.restore(folded("abcx"), folded("abc")) == folded("abcx")
    with pytest.raises(DescriptionError, match="cannot be put back"):
        run_list.restore(folded("abx"), folded("abc"))


@pytest.mark.parametrize(("cost", "shown"), [(1, "$2.0000"), (5, "≥ $2.0000")])
def test_a_folded_run_that_has_changed_makes_the_total_a_lower_bound(cost, shown):
    assert f"total: {shown}**" in publish(run_list.render(folded("ab")), run("a", cost))
