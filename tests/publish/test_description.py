import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from runcost_action.errors import DescriptionError
from runcost_action.publish.description import BLOCK, HISTORY, history_first, read_region, splice

OLD = f"{BLOCK.start}\n\n## Old cost\n\n{BLOCK.end}"
NEW = f"{BLOCK.start}\n\n## New cost\n\n{BLOCK.end}"
RUNS = f"{HISTORY.start}\n\n- one run\n\n{HISTORY.end}"
PATCHMILL = "<!-- patchmill:planning-pr-v1 issue=7 phase=implementation -->"


def is_visible(body):
    return MarkdownIt().render(body).count("<h2>New cost</h2>") == 1


@pytest.mark.parametrize(
    ("body", "gap"),
    [("", ""), ("Text", "\n\n"), ("Text  \n", "\n"), ("Text\n\n", ""), ("Text\r\n", "\n"), ("Text\r\n\r\n", "")],
)
def test_a_new_block_follows_one_blank_line(body, gap):
    assert splice(body, BLOCK, NEW) == body + gap + NEW


def test_replacing_keeps_the_bytes_around_the_markers():
    before, after = "Intro \u2028\r\n\r\n  ", " \t\r\n\r\nOutro\r"
    assert splice(before + OLD + after, BLOCK, NEW) == before + NEW + after


@pytest.mark.parametrize("old", [OLD, f"{BLOCK.start}old{BLOCK.end}", f"{BLOCK.start} old\n{BLOCK.end}"])
def test_a_line_that_starts_with_a_marker_may_go_on(old):
    assert splice(f"Intro\n{old} Outro", BLOCK, NEW) == f"Intro\n{NEW} Outro"


def test_line_ends_from_a_browser_are_no_change():
    body = f"Text\n\n{NEW}\n".replace("\n", "\r\n")
    assert splice(body, BLOCK, NEW) is body
    assert read_region(body, BLOCK) == NEW


@pytest.mark.parametrize(
    "example",
    [
        f"```md\n{OLD}\n```",
        f"````\n```\n{OLD}\n````",
        f"~~~\n{BLOCK.start}\n~~~",
        f"- item\n  ```\n  {BLOCK.end}\n  ```",
        f"    {BLOCK.start}\n    {BLOCK.end}",
        f"\t{BLOCK.start}",
        f"> {BLOCK.start}\n> {BLOCK.end}",
        f"It starts at `{BLOCK.start}`.",
        f"Text\u2028{BLOCK.start}",
        f"<pre>\n{OLD}\n</pre>",
    ],
)
def test_quoted_markers_are_the_authors_text(example):
    assert read_region(example, BLOCK) is None
    assert splice(example, BLOCK, NEW) == f"{example}\n\n{NEW}"
    assert splice(f"{example}\n\n{OLD}", BLOCK, NEW) == f"{example}\n\n{NEW}"


def test_a_block_that_the_author_folded_away_is_still_ours():
    assert splice(f"<details>\n{OLD}\n</details>", BLOCK, NEW) == f"<details>\n{NEW}\n</details>"


@pytest.mark.parametrize(
    ("body", "closer"),
    [
        ("```py\ncode", "```\n"),
        ("~~~~~\n~~~", "~~~~~\n"),
        ("```", "```\n"),
        ("<PRE>\ntext", "</PRE>\n"),
        ("<?php", "?>\n"),
        ("<![CDATA[", "]]>\n"),
        ("<!-- to do", ""),
        ("- ```\n  code", ""),
        ("> ```", ""),
    ],
)
def test_a_body_left_open_gets_one_visible_block(body, closer):
    spliced = splice(body, BLOCK, NEW)
    assert spliced == f"{body}\n{closer}\n{NEW}"
    assert is_visible(spliced)
    assert splice(spliced, BLOCK, NEW) is spliced


@pytest.mark.parametrize(
    ("markers", "fault"),
    [
        ([BLOCK.start], "without its mate"),
        ([BLOCK.end], "without its mate"),
        ([BLOCK.end, BLOCK.start], "end --> before"),
        ([*BLOCK, *BLOCK], "repeats"),
        ([*BLOCK, BLOCK.end], f"repeats the marker {BLOCK.end}"),
        ([BLOCK.start, HISTORY.start, BLOCK.end, HISTORY.end], "inside another pair"),
        ([BLOCK.start, *HISTORY, BLOCK.end], "inside another pair"),
    ],
)
def test_broken_markers_are_refused(markers, fault):
    body = "\ntext\n".join(markers)
    with pytest.raises(DescriptionError, match=fault):
        read_region(body, BLOCK)
    with pytest.raises(DescriptionError, match=fault):
        splice(body, BLOCK, NEW)


def test_a_region_that_would_break_the_next_run_is_refused():
    with pytest.raises(DescriptionError, match="repeats"):
        splice("Text", BLOCK, f"{BLOCK.start}\n{BLOCK.end}\n{BLOCK.end}")


@pytest.mark.parametrize("tail", ["", "\n", "\r\n \r\n"])
def test_patchmills_marker_stays_last(tail):
    body = splice(splice(f"Text\n\n{PATCHMILL}{tail}", BLOCK, NEW), HISTORY, RUNS)
    assert body == f"Text\n\n{RUNS}\n\n{NEW}\n\n{PATCHMILL}{tail}"


def test_patchmills_marker_elsewhere_is_ordinary_text():
    assert splice(f"{PATCHMILL}\nText", BLOCK, NEW) == f"{PATCHMILL}\nText\n\n{NEW}"


def test_history_and_block_end_up_together_in_either_order():
    together = f"Intro\n\n{RUNS}\n\n{NEW}\n\nOutro"
    assert splice(f"Intro\n\n{NEW}\n\nOutro", HISTORY, RUNS) == together
    assert splice(f"Intro\n\n{RUNS}\n\nOutro", BLOCK, NEW) == together


def test_a_history_after_the_block_trades_places_with_it():
    moved = history_first(f"Intro\r\n\r\n{NEW}\n\n{RUNS}\nOutro")
    assert moved == f"Intro\r\n\r\n{RUNS}\n\n{NEW}\nOutro"
    assert history_first(moved) == moved


def test_a_broken_history_does_not_stop_the_block():
    assert splice(f"{OLD}\n\n{HISTORY.start}", BLOCK, NEW) == f"{NEW}\n\n{HISTORY.start}"


FRAGMENTS = [
    "```",
    "````",
    "~~~",
    "<!--",
    "-->",
    "<pre>",
    "</pre>",
    "<div>",
    "<?",
    "<!X",
    "> ",
    "- ",
    "  ",
    "\t",
    "|a|",
]
authors_text = st.lists(
    st.sampled_from(["\n", "\n", "\r\n", "\r"]) | st.sampled_from([*FRAGMENTS, f"`{BLOCK.end}`"]) | st.text(max_size=3),
    max_size=25,
).map("".join)
seeded = settings(derandomize=True, deadline=None, max_examples=400)


@seeded
@given(authors_text)
def test_appending_keeps_the_body_and_is_idempotent(body):
    spliced = splice(body, BLOCK, NEW)
    assert spliced.startswith(body)
    assert spliced.endswith(NEW)
    assert is_visible(spliced)
    assert splice(spliced, BLOCK, NEW) is spliced


@seeded
@given(authors_text, authors_text)
def test_replacing_keeps_every_outside_byte(before, after):
    before = splice(before, BLOCK, OLD).removesuffix(OLD)
    assert splice(f"{before}{OLD}\n{after}", BLOCK, NEW) == f"{before}{NEW}\n{after}"
