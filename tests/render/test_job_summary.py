import re

from msgspec.structs import replace

from runcost_action import summarize
from runcost_action.count.budget import Verdict
from runcost_action.render.drivers import driver_sentences
from runcost_action.render.job_summary import render_summary
from runcost_action.report import CacheMisses, CostByTokens, Drivers
from tests.logs import FIXTURES, answer, write_log


def summary_of(path):
    return render_summary(summarize(path), "Cost", Verdict([]))


def test_it_leads_with_the_total_and_does_not_repeat_it():
    summary = summary_of(FIXTURES / "acp/factory-two-steps.jsonl")
    assert summary.startswith("## Cost\n\n**$0.0531** · 168,768 prompt tokens · 1,630 output tokens")
    assert summary.count("$0.0531") == 1
    assert re.search(r"\| Implement \| .* \| \$0\.0389 \| 73% \|", summary)
    step = r"\| implement \| Implement \| haiku \| 20[\d :-]+ \| completed \| 5 \| 22.3k / 200k · 11% \| \$0.039 \|"
    assert re.search(step, summary)


def test_one_model_in_one_step_needs_no_table(tmp_path):
    summary = summary_of(write_log(tmp_path / "s.jsonl", answer("a", model="atlas")))
    assert "**$0.5000** · 123 prompt tokens · 10 output tokens · atlas" in summary
    assert summary.count("$0.5") == 1
    assert "|" not in summary


def test_a_lone_steps_context_reads_as_one_fact():
    assert " · context 9.4k / 1m, 1% · " in summary_of(FIXTURES / "agents/claude-action-max-turns")


def sentences(tmp_path, **drivers):
    report = summarize(write_log(tmp_path / "s.jsonl", answer("a", cost=30, input=5000, cacheRead=4997)))
    return driver_sentences(replace(report, drivers=Drivers(**drivers)))


def test_costly_misses_come_first_and_estimates_are_marked(tmp_path):
    misses = CacheMisses(count=37, tokens=4000, extra_cost_usd=14.21)
    split = CostByTokens(input=1, cache_read=12, cache_write=16, output=1, list_price=True)
    assert sentences(tmp_path, cache_misses=misses, cost_by_tokens=split) == [
        "37 cache misses added $14.21 by paying again for 4k tokens.",
        "Writing the cache cost the most: ~$16.00 (53%).",
    ]


def test_a_cheap_miss_is_not_mentioned(tmp_path):
    misses = CacheMisses(count=1, tokens=4000, extra_cost_usd=0.2)
    assert sentences(tmp_path, cache_misses=misses) == ["50% of prompt tokens were read from cache."]


def test_a_miss_with_no_price_is_told_in_tokens(tmp_path):
    misses = CacheMisses(count=1, tokens=4000, extra_cost_usd=None)
    assert sentences(tmp_path, cache_misses=misses)[0] == "1 cache miss paid again for 4k tokens."
