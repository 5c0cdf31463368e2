from hypothesis import given
from hypothesis import strategies as st

from runcost_action.agents.shared.transcript import Message, Transcript, excerpt


def test_long_texts_are_cut_before_any_entry_is_left_out():
    transcript = Transcript(room=20_000)
    transcript.say("prompt", "Go.")
    for number in range(10):
        transcript.tool(str(number), label="Read", input={"path": "a"}, output="x" * 100_000)
    prompt, *calls = transcript.entries
    assert (prompt, len(calls), transcript.gap) == (Message("prompt", "Go."), 10, None)
    assert all(call.input == {"path": "a"} for call in calls)
    assert {len(call.output.text) + call.output.omitted for call in calls} == {100_000}


def test_a_streamed_message_counts_what_it_omits():
    transcript = Transcript(room=2000)
    for _ in range(1000):
        transcript.say("text", "0123456789", continued=True)
    [message] = transcript.entries
    assert ("0123456789" * 1000).startswith(message.text)
    assert len(message.text) + message.omitted == 10_000


def test_nothing_is_joined_across_a_gap():
    transcript = Transcript()
    transcript.say("text", "before")
    transcript.skip()
    transcript.tool("began in the gap", state="complete", output="done")
    transcript.say("text", "after", continued=True)
    assert (transcript.entries, transcript.gap) == ([Message("text", "before"), Message("text", "after")], 1)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5000)), max_size=80), st.integers(3000, 30_000))
def test_it_keeps_within_its_room_and_entries_keep_their_numbers(entries, room):
    transcript = Transcript(room)
    for number, (is_call, length) in enumerate(entries):
        if is_call:
            transcript.tool(str(number), label=f"{number} ", output="x" * length)
        else:
            transcript.say("text", f"{number} " + "x" * length)
    texts = [e.text if isinstance(e, Message) else e.label + excerpt(e.output).text for e in transcript.entries]
    gap = len(entries) if transcript.gap is None else transcript.gap
    assert sum(map(len, texts)) <= transcript.used <= room
    assert [int(text.split()[0]) for text in texts] == [*range(gap), *range(gap + transcript.dropped, len(entries))]


def test_an_input_shows_its_strings_unquoted():
    shown = excerpt({"command": 'echo "a"', "content": "one\ntwo", "force": True})
    assert shown.text == 'command: echo "a"\ncontent:\none\ntwo\nforce: true'
