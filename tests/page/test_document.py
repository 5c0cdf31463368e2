"""The written page in Chromium. Scripts are off unless a test turns them on."""

import pytest
from playwright.sync_api import expect

from runcost_action import summarize
from runcost_action.count.saved import dump_report
from tests.logs import FIXTURES, answer, header, write_log
from tests.page.pages import TWO_STEPS, factory_step, render, said

HOSTILE = '</pre></style><script>document.title="ran"</script><img src="x.png"><!-- {{ 1 }} &amp;'


def test_a_run_shows_its_rows_total_and_labels(show):
    page = show(TWO_STEPS)
    expect(page.locator(".row")).to_have_text(
        ["68 chunks · 22.3k/200k ctx · $0.039", "23 chunks · 20.7k/200k ctx · $0.014"]
    )
    for text in ("$0.053", "Completed", "22s"):
        expect(page.locator("#totals")).to_contain_text(text)
    step = page.locator(".step").first
    step.locator("summary").first.click()
    expect(step.get_by_text("22.3k / 200k · 11%")).to_be_visible()
    expect(step.get_by_role("meter")).to_have_attribute("aria-valuenow", "11.16")
    expect(step.locator(".label")).to_have_text(
        ["Read math.ts", *["Edit math.ts"] * 3, "cat /home/runner/work/demo/demo/math.ts"]
    )
    edit = step.locator(".tool").nth(1)
    expect(edit.locator(".hint")).to_have_text("edit · complete")
    expect(edit.locator(".input")).to_be_hidden()
    edit.locator("summary").click()
    assert edit.inner_text().count("old_string") == 1


def test_a_cancelled_step_keeps_its_context(show):
    page = show(FIXTURES / "acp/factory-cancelled.jsonl")
    step = page.locator(".step", has_text="cancelled")
    expect(step.locator(".row")).to_have_text("14 chunks · 20.8k/1m ctx")
    expect(step.locator(".context dd")).to_have_text("20.8k / 1m · 2%")
    expect(page.locator("#notices")).to_be_visible()


def test_an_older_log_has_a_derived_context_and_no_cost_or_window(show):
    page = show(FIXTURES / "acp/factory-pre-acp.jsonl")
    expect(page.locator(".context dd")).to_have_text(["36.3k (final turn)", "14.8k (final turn)"])
    expect(page.locator("[role=meter], #cost-chart")).to_have_count(0)
    expect(page.locator("main")).not_to_contain_text("$")


def test_each_currency_has_its_own_total_and_scale(show):
    path = FIXTURES / "acp/factory-two-currencies.jsonl"
    page, costs = show(path), summarize(path).costs
    assert page.locator(".lead dd").first.inner_text().count(" + ") == len(costs) - 1 > 0
    expect(page.locator('#cost-chart rect[width="100.0%"]')).to_have_count(len(costs))


def test_log_text_stays_text(show, tmp_path):
    log = factory_step(
        {"type": "REASONING_MESSAGE_CONTENT", "delta": HOSTILE},
        {"type": "TOOL_CALL_START", "toolCallId": HOSTILE, "toolCallName": HOSTILE},
        {"type": "TOOL_CALL_END", "toolCallId": HOSTILE, "input": {"title": HOSTILE, "command": HOSTILE}},
        {"type": "TOOL_CALL_RESULT", "toolCallId": HOSTILE, "content": HOSTILE},
        name=HOSTILE,
        prompt=HOSTILE,
        cost={"amount": 1, "currency": HOSTILE},
    )
    page = show(write_log(tmp_path / "events.ndjson", *log), title=HOSTILE, java_script_enabled=True)
    expect(page.locator("h1, .step b, .said, .label, pre.output")).to_have_text([HOSTILE] * 6)
    expect(page.locator("pre.input")).to_have_text(f"command: {HOSTILE}")
    expect(page.locator("script, img")).to_have_count(0)
    expect(page.locator("footer")).to_be_visible()
    assert page.title() == HOSTILE


def test_invisible_characters_are_shown(show, tmp_path):
    text = "a\0b\x1b[31mred\x1b[0m\u202eright\x9b\ud83d\r\n\tend"
    page = show(write_log(tmp_path / "s.jsonl", header(), said("a", text)), title="bad \udcff")
    assert page.locator(".said").text_content() == "a␀bred⟨U+202E⟩right⟨U+009B⟩\ufffd\n\tend"


def test_the_policy_stops_markup_that_got_in(browser):
    page = browser.new_page()
    page.set_content(render(TWO_STEPS).replace("<main>", '<main style="display:none"><script>ran=1</script>'))
    assert page.evaluate("window.ran") is None
    expect(page.locator("main")).to_have_css("display", "grid")


def test_an_overfull_context_fills_the_meter_and_no_more(show, tmp_path):
    page = show(write_log(tmp_path / "e.ndjson", *factory_step(context={"used": 5_210_000, "size": 1_000_000})))
    expect(page.locator(".context dd")).to_have_text("5.2m / 1m · 521%")
    expect(page.locator("[role=meter] rect")).to_have_attribute("width", "100.0%")


def test_context_is_drawn_over_a_step(show, tmp_path):
    answers = [answer(str(tokens), totalTokens=tokens) for tokens in (1000, 4000, 2000)]
    page = show(write_log(tmp_path / "s.jsonl", header(), *answers))
    expect(page.locator("#context-chart polyline")).to_have_attribute("points", "0,75.0 50,0.0 100,50.0")
    expect(page.locator("[role=meter]")).to_have_count(0)


def test_a_long_message_is_folded_and_whole(show, tmp_path):
    text = "".join(f"line {number}\n" for number in range(100))
    page = show(write_log(tmp_path / "s.jsonl", header(), said("a", text)))
    page.locator(".step > summary").click()
    expect(page.get_by_text("line 0")).to_be_visible()
    expect(page.get_by_text("line 99")).to_be_hidden()
    assert "".join(page.locator(".said").all_text_contents()) == text


def test_the_keyboard_goes_from_a_chart_to_a_tool_call(show):
    page = show(TWO_STEPS)
    for key in ("Tab", "Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("pre.input").first).to_be_visible()


@pytest.mark.parametrize(("scheme", "colour"), [("light", "rgb(246, 246, 244)"), ("dark", "rgb(17, 18, 21)")])
def test_it_fits_a_phone(show, tmp_path, scheme, colour):
    word = "w" * 300
    log = factory_step({"type": "TOOL_CALL_START", "toolCallId": "1", "toolCallName": word}, name=word, prompt=word)
    viewport = {"width": 340, "height": 700}
    page = show(write_log(tmp_path / "e.ndjson", *log), title=word, color_scheme=scheme, viewport=viewport)
    for summary in page.locator("summary").all():
        summary.click()
    assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]
    expect(page.locator("body")).to_have_css("background-color", colour)


def test_a_saved_report_has_steps_but_no_transcripts(show, tmp_path):
    page = show(write_log(tmp_path / "report.json", dump_report(summarize(TWO_STEPS))))
    expect(page.locator(".row").first).to_have_text("68 chunks · 22.3k/200k ctx · $0.039")
    expect(page.locator(".transcript, .gap")).to_have_count(0)
