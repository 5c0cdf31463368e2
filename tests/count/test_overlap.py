"""Runs that are published separately add up to what one report over all their logs gives."""

import shutil
from collections import Counter
from itertools import permutations
from random import Random

import pytest
from msgspec.structs import replace

from runcost_action import summarize
from runcost_action.count.cells import cells_of, merged, table_in
from runcost_action.count.overlap.same_run import hashes_of
from runcost_action.count.overlap.settling import fold, settle, shortened, total_of
from runcost_action.count.sums import add_tables, as_run, totals_of
from runcost_action.errors import InputError
from runcost_action.publish.encoding import decode_run, encode_run
from runcost_action.report import USD, Cost, Origin, RunHashes, Span
from tests.count.parts import SAMPLES, figures, publish, published_parts, standing
from tests.logs import FIXTURES, TWO_RUNS, answer, header, write_log

SEQUENCES = FIXTURES / "sequences"


def runs_in(*paths):
    return summarize(*paths, scope="pull-request").runs


def cost_of(runs):
    total = total_of(settle(runs))
    return round(total.estimated_cost_usd, 6), total.complete


def own_costs(runs):
    return [round(share.own.estimated_cost_usd, 4) for share in settle(runs)]


@pytest.fixture
def upload(tmp_path):
    """The run of some Pi sessions, each given as its number and how many $0.50 answers it has so far."""

    def make(sessions):
        folder = tmp_path / f"upload{len(list(tmp_path.iterdir()))}"
        for number, answers in sessions.items():
            first = header(id=f"session-{number}")
            write_log(folder / f"{number}.jsonl", first, *(answer(f"{number}-{n}") for n in range(answers)))
        return runs_in(folder)[0]

    return make


@pytest.mark.parametrize(
    ("sequence", "prompt_tokens", "cost", "runs"),
    [
        ("claude-growing-folder", 73_250, 0.1753, 2),
        ("claude-resumed-json", 81_494, 0.1823, 3),
        ("codex-resumed-exec", 47_615, 0, 2),
        ("patchmill-finish-only", None, 0.1930, 1),
    ],
)
def test_a_sequence_has_one_total_in_every_order_and_with_repeats(sequence, prompt_tokens, cost, runs):
    inputs = sorted((SEQUENCES / sequence).iterdir())
    prompt_tokens = prompt_tokens or summarize(inputs[0]).prompt_tokens
    for order in permutations(map(runs_in, inputs)):
        total = publish([*order, *order])
        assert total.prompt_tokens == prompt_tokens
        assert round(total.estimated_cost_usd or 0, 4) == cost
        assert total.complete == bool(cost)
        assert len(settle([run for batch in order * 2 for run in batch])) == runs


@pytest.mark.parametrize(("outcome", "is_sure"), [(None, True), ("failed", False)])
def test_a_run_that_only_finishes_another_is_known_without_an_equal_row(outcome, is_sure):
    (first,), (second,) = (runs_in(SEQUENCES / "patchmill-finish-only" / name) for name in ("first", "second"))
    smaller = [replace(cell, prompt_tokens=cell.prompt_tokens - 1) for cell in merged(cells_of(second))]
    second = replace(as_run(table_in(smaller)), id=second.id, started_at=second.started_at, origin=second.origin)
    for order in permutations([replace(first, outcome=outcome), second]):
        assert cost_of(order) == (round(first.estimated_cost_usd, 6), is_sure)
    another_issue = replace(second, origin=Origin(issue=8))
    assert len(settle([first, another_issue])) == 2


def test_a_damaged_earlier_run_marks_the_total_and_not_the_latest_run(tmp_path):
    shutil.copytree(TWO_RUNS / "runs", tmp_path / "runs")
    write_log(
        next(tmp_path.rglob("*30-450Z-pi-sessions")) / "pi-plan/broken.jsonl", header(), b"{broken\n", answer("a")
    )
    report = summarize(tmp_path / "runs", scope="pull-request", allow_partial=True)
    assert [run.complete for run in report.runs] == [False, True]
    assert not report.complete
    assert report.latest.complete


def test_each_resumed_run_gets_what_it_added_by_model():
    review, plan, build = (runs_in(SEQUENCES / "claude-resumed-json" / name)[0] for name in ("review", "plan", "build"))
    assert own_costs([review, plan, build]) == [0.0554, 0.0756, 0.0512]
    models = [[row.model for row in share.own.stages[0].models] for share in settle([plan, build, review])]
    assert models == [["claude-opus-5-6"], ["claude-sonnet-5-6"], ["claude-sonnet-5-6"]]


def test_random_overlapping_parts_of_the_samples_are_equal_or_marked_and_never_above(tmp_path):
    standings = Counter()
    for sample in SAMPLES:
        for seed in range(3 if sample.is_dir() else 1):
            random = Random(f"{sample.name}{seed}")
            parts = published_parts(sample, tmp_path / f"{sample.name}{seed}", random)
            if len(parts) < 2:
                continue
            try:
                due = summarize(*(path for path, _ in parts), scope="pull-request")
            except InputError:
                continue
            batches = [runs for _, runs in parts]
            random.shuffle(batches)
            found = standing(publish([*batches, batches[0]]), due)
            assert found in ("equal", "equal, marked", "below, marked"), (sample.name, seed)
            standings[found] += 1
    assert standings.total() > 200
    assert standings["equal"] > 0.9 * standings.total()


def test_unrelated_samples_add_up_unmarked_by_overlap():
    names = ["claude-action", "claude-json-resume-fork", "codex-action", "codex-exec", "gemini-json", "opencode-run"]
    runs = [run for name in names for run in runs_in(FIXTURES / "agents" / name)]
    shares = settle(runs)
    assert total_of(shares) == add_tables(runs)
    assert all(share.is_settled for share in shares)


def test_an_output_and_its_transcript_are_one_run_under_the_first_name():
    sample = FIXTURES / "agents/claude-both"
    output = replace(runs_in(sample / "stream.jsonl")[0], title="Implement", origin=Origin(job="agent"))
    transcripts = replace(runs_in(*(path for path in sample.iterdir() if path.is_dir()))[0], origin=Origin(issue=7))
    (share,) = settle([output, transcripts])
    assert figures(share.own) == pytest.approx(figures(summarize(sample)))
    assert share.run.title == "Implement"
    assert share.run.origin == Origin(job="agent", issue=7)


def test_a_growing_folder_stores_each_session_once(upload):
    stored = []
    for size in range(1, 9):
        stored = [share.run for share in settle([*stored, upload(dict.fromkeys(range(size), 2))])]
    assert [len(run.spans) for run in stored] == [1] * 8
    assert own_costs(stored) == [1.0] * 8


def test_a_run_is_dated_by_what_it_added(tmp_path):
    write_log(tmp_path / "logs/old.jsonl", header(0), answer("a", 1))
    first = runs_in(tmp_path / "logs")
    write_log(tmp_path / "logs/new.jsonl", header(600), answer("b", 601))
    second = runs_in(tmp_path / "logs")
    stored = [share.run for share in settle([*first, *second])]
    assert [share.run.started_at.minute for share in settle([*stored, *second])] == [0, 10]


def test_sessions_whose_first_responses_share_an_id_by_chance_are_both_counted(tmp_path):
    one = write_log(tmp_path / "one.jsonl", header(0), answer("a", 1))
    other = write_log(tmp_path / "other.jsonl", header(5), answer("a", 6, output=77))
    assert cost_of([*runs_in(one), *runs_in(other)]) == (1.0, True)


def test_uploads_that_share_only_some_sessions_count_each_at_its_longest(upload):
    runs = [upload({1: 3, 2: 1}), upload({2: 2, 3: 1}), upload({1: 1, 3: 1})]
    for order in permutations(runs):
        assert cost_of(order) == (3.0, True)
        assert publish([[run] for run in order]).estimated_cost_usd == pytest.approx(3.0)


def test_a_finished_log_lifts_the_mark_of_its_killed_copy(tmp_path):
    whole = next((SEQUENCES / "claude-growing-folder/plan").rglob("*.jsonl"))
    text = whole.read_bytes()
    first_call = text.index(b"\n", text.index(b'"type":"tool_use"')) + 1
    (killed,) = runs_in(write_log(tmp_path / whole.name, text[:first_call]))
    assert not killed.complete
    total = publish([[killed], runs_in(whole)])
    assert (total.estimated_cost_usd, total.complete) == (pytest.approx(summarize(whole).estimated_cost_usd), True)
    assert not total.list_price


def test_overlap_that_cannot_be_settled_counts_the_larger_and_stays_marked(upload):
    history = upload({1: 3})
    unplaced = replace(
        upload({1: 2}).spans[0], first="other", first_figures="", start=None, end=None, spent_before=None
    )
    output = replace(upload({1: 2}), fingerprint="other", spans=(unplaced,))
    for order in permutations([history, output]):
        assert cost_of(order) == (1.5, False)
        assert not publish([[run] for run in order * 2]).complete


def test_a_proxys_span_is_not_the_parent_of_an_output_that_ran_a_subagent():
    (output,) = runs_in(FIXTURES / "agents/qwen-stream-subagent")
    spans = tuple(Span(cells=(cell,), session=cell.model, observer="gh-aw") for cell in output.spans[0].cells)
    proxy = replace(output, fingerprint="proxy", spans=spans)
    for order in permutations([output, proxy]):
        total = publish([[run] for run in order])
        assert (total.prompt_tokens, total.tokens_complete) == (72_821, True)


class TestShortenedRecords:
    def test_a_json_fork_adds_only_what_it_surely_spent(self):
        build, fork = (runs_in(SEQUENCES / "claude-resumed-json" / name) for name in ("build", "review"))
        for batches in ([fork], [fork, fork]):
            total = publish([[shortened(build[0], 0)], *batches])
            assert (total.prompt_tokens, total.output_tokens) == (81_494, 3_266)
            assert (round(total.estimated_cost_usd, 4), total.complete) == (0.1705, False)  # The truth is $0.1823.

    def test_a_json_fork_is_added_whole_to_a_record_of_other_models(self, upload):
        (fork,) = runs_in(SEQUENCES / "claude-resumed-json/review")
        assert cost_of([shortened(upload({1: 1}), 0), fork]) == (0.682276, True)

    def test_a_json_result_that_began_its_session_is_added_whole(self):
        (build,), (fresh,) = runs_in(FIXTURES / "agents/claude-action"), runs_in(FIXTURES / "agents/claude-json-1m")
        assert cost_of([shortened(build, 0), fresh]) == (1.163182, True)

    def test_a_growing_folder_of_many_sessions_stays_exact_and_short(self, upload):
        sizes = dict.fromkeys(range(60), 1), dict.fromkeys(range(90), 1), dict.fromkeys(range(95), 1) | {3: 2}
        for order in permutations(map(upload, sizes)):
            stored = []
            for run in order:
                stored = [decode_run(encode_run(shortened(share.run, 12))) for share in settle([*stored, run])]
            assert cost_of(stored) == (48.0, True)
            assert max(len(encode_run(run)) for run in stored) < 1200

    def test_runs_with_no_session_in_common_add_up(self, upload):
        runs = [shortened(upload(dict.fromkeys(range(start, start + 20), 1)), 12) for start in (0, 20)]
        assert cost_of(runs) == (20.0, True)

    def test_a_partial_overlap_counts_the_larger_and_is_marked(self, upload):
        runs = [shortened(upload(dict.fromkeys(sessions, 1)), 12) for sessions in (range(30), range(20, 40))]
        assert cost_of(runs) == (15.0, False)

    def test_without_a_list_of_sessions_the_same_time_is_never_added(self, upload):
        large = shortened(upload(dict.fromkeys(range(20), 1)), 12)
        unlisted = replace(large, spans=(replace(large.spans[0], sessions=""),))
        assert cost_of([unlisted, upload({1: 1})]) == (10.0, False)


class TestFolding:
    def test_a_later_upload_is_not_added_to_the_folded_runs_that_it_holds(self, upload):
        first, second = upload({1: 1}), upload({1: 2, 2: 1})
        folded = decode_run(encode_run(fold([first, second])))
        assert len(folded.stands_for) == 2
        assert cost_of([folded, first, second]) == (1.5, True)
        assert own_costs([folded, upload({1: 3, 2: 1, 3: 1})]) == [1.5, 1.0]

    def test_runs_known_only_by_their_figures_are_kept(self, upload):
        bare = as_run(totals_of(prompt_tokens=5, output_tokens=1, costs=[Cost(2.0, USD)]))
        assert cost_of([fold([bare, upload({1: 1})]), upload({2: 1})]) == (3.0, True)


class TestRowsOfFormat1:
    def row(self, *hashes, cost=9.0):
        totals = totals_of(prompt_tokens=10**6, output_tokens=1, costs=[Cost(cost, USD)])
        return replace(as_run(totals), stands_for=hashes)

    def test_another_run_is_added(self):
        assert cost_of([self.row(RunHashes("aaaaaaaa", "bbbbbbbb")), *runs_in(TWO_RUNS / "runs")[1:]])[0] == 9.183038

    def test_logs_replace_the_row_of_their_run(self):
        run = runs_in(TWO_RUNS / "runs")[1]
        assert cost_of([self.row(hashes_of(run)), run]) == (0.183038, True)

    def test_a_row_of_several_runs_is_marked_once_one_of_them_has_gone_on(self):
        run = runs_in(TWO_RUNS / "runs")[1]
        row = self.row(hashes_of(run), RunHashes("aaaaaaaa", "bbbbbbbb"))
        assert cost_of([row, run]) == (9.0, True)
        assert cost_of([row, replace(run, fingerprint="longer")]) == (9.0, False)


@pytest.mark.parametrize(
    "sample", ["patchmill/two-runs/runs", "pi/odd-text.latest", "acp/factory-two-currencies.jsonl"]
)
def test_a_packed_run_opens_whole(sample):
    for run in runs_in(FIXTURES / sample):
        opened = decode_run(encode_run(run))
        assert opened.spans == run.spans
        assert figures(opened) == pytest.approx(figures(run))
        assert [stage.stage for stage in opened.stages] == [stage.stage for stage in run.stages]
        assert opened.id == run.id
        assert opened.started_at == run.started_at
        assert opened.origin == run.origin


@pytest.mark.parametrize("text", ["", "not base64!", "AAAA", "é"])
def test_other_text_is_no_packed_run(text):
    assert decode_run(text) is None
