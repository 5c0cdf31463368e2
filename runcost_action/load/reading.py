"""From the files of the input to the sessions of the chosen runs."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from runcost_action.agents.registry import AGENTS
from runcost_action.agents.shared.contract import Format, Log
from runcost_action.agents.shared.session import Caveat, Damage, RunInfo, Session, gap
from runcost_action.errors import InputError
from runcost_action.files.listing import LogFile, Source, check_unchanged, list_files
from runcost_action.load import readers, workers
from runcost_action.load.scan import Scanned
from runcost_action.runs.choosing import Choice, Selection, choose
from runcost_action.runs.patchmill import describe_runs, phase_names
from runcost_action.runs.patchmill_records import Fact
from runcost_action.runs.paths import Place, place_of, stage_name
from runcost_action.stages import DEFAULT_STAGE

logger = logging.getLogger(__name__)

# Gives one result for each file.
ScanFiles = Callable[[list[LogFile]], list[Scanned]]

CUT_OFF = gap("cut-off", "A log ends in a half-written record, so its last response may be missing.")
LINK = gap("link", "A symbolic link leads out of the logs and was not followed. Upload the files themselves.")
OUTSIDE_RUN = Caveat("outside-run", "Pi sessions that lie outside any Patchmill run were left out.")
CONSOLE = gap("console-session", "A subagent wrote to the issue's console folder, outside any run, and was left out.")


class Reading(Struct, kw_only=True):
    """What the input holds for the chosen runs, before anything is counted."""

    sources: list[Source]
    choices: list[Choice] = []
    sessions: list[list[Session]] = []  # For each agent, earliest first. `Session.run` is the run it counts under.
    saved_reports: list[tuple[LogFile, bytes]] = []
    damage: list[Damage] = []
    caveats: list[Caveat] = []
    unread: list[tuple[LogFile, Caveat]] = []
    logs: dict[LogFile, Format] = {}
    passed_over: int = 0


def read_sources(sources: list[Source], selection: Selection, progress: workers.Progress = lambda *_: None) -> Reading:
    files = list_files(sources)
    reading = read(sources, files, selection, partial(workers.scan_files, progress=progress))
    if not selection.every_run:
        check_unchanged(sources, files)
    logger.info("Logs read: %d. Other files passed over: %d.", len(reading.logs), reading.passed_over)
    return reading


def read(sources: list[Source], files: list[LogFile], selection: Selection, scan_files: ScanFiles) -> Reading:
    """Files under a Patchmill run's session root are scanned last, and only if that run is chosen."""
    reading = Reading(
        sources=sources, unread=[(file, LINK) for file in files if file.link and _leads_to_logs(file, sources)]
    )
    roots = [_root_name(source) for source in sources]
    wrapped = _wrapped_zips(sources, files)
    places = {file: place_of(file.name, roots[file.source], file.source in wrapped) for file in files if not file.link}

    def scan(wanted: Callable[[LogFile, Place], bool]) -> list[tuple[LogFile, Place, Scanned]]:
        picked = {file: place for file, place in places.items() if wanted(file, place)}
        return list(zip(picked, picked.values(), scan_files([*picked]), strict=True))

    def is_counted(file: LogFile, place: Place) -> bool:
        return not place.run or place.run in chosen[file.source].counted_with

    outside = scan(lambda _, place: not place.in_sessions)
    records = [_log(file, result, "") for file, _, result in outside if result.module == readers.RUN_RECORDS]
    chosen = _choose_patchmill_runs(len(sources), places, records, selection)
    inside = scan(lambda file, place: place.in_sessions and is_counted(file, place)) if chosen else []

    phases, unstaged = phase_names(records), [_stage_of_source(s, len(sources)) for s in sources]
    with_roots = {file.source for file, _, _ in inside}
    by_module: dict[str, list[Log[Any]]] = defaultdict(list)
    for file, place, result in inside + outside:
        if chosen and not is_counted(file, place):
            continue
        if result.module == "pi" and not place.run and file.source in with_roots and not selection.every_run:
            reading.caveats.append(CONSOLE if "/console/" in f"/{file.name}" else OUTSIDE_RUN)
            continue
        _note_flaws(reading, file, result)
        if result.module:
            stage = place.stage or (place.phase and phases.get((file.source, place.phase))) or unstaged[file.source]
            by_module[result.module].append(log := _log(file, result, stage))
            reading.logs[file] = log.format

    reading.choices += chosen.values()
    run_of = {file: place.run for file, place, _ in inside + outside if place.run}
    of_other_runs: set[str] = set()
    for module, *_ in AGENTS:
        if module in by_module:
            _add_agent(reading, module, by_module[module], run_of, of_other_runs, selection)
    reading.saved_reports = [(log.file, text) for log in by_module[readers.SAVED_REPORTS] for text in log.facts]
    if selection.agent_run and not any(choice.by_name for choice in reading.choices):
        raise _no_such_run(selection.agent_run, reading.choices)
    return reading


def _choose_patchmill_runs(
    count: int, places: dict[LogFile, Place], records: list[Log[Fact]], selection: Selection
) -> dict[int, Choice]:
    located: list[dict[Place, None]] = [{} for _ in range(count)]
    facts: list[list[tuple[Place, Fact]]] = [[] for _ in range(count)]
    for file, place in places.items():
        if place.run:
            located[file.source][place] = None
    for log in records:
        facts[log.file.source] += [(places[log.file], fact) for fact in log.facts]
    runs = (describe_runs(source, list(located[source]), facts[source]) for source in range(count))
    return {source: choose(found, selection) for source, found in enumerate(runs) if found}


def _add_agent(
    reading: Reading,
    module: str,
    logs: list[Log[Any]],
    run_of: dict[LogFile, str],
    of_other_runs: set[str],
    selection: Selection,
) -> None:
    """`of_other_runs` gathers the ids of the sessions of runs that are left out, which later agents may record too."""
    sessions: list[Session] = []
    runs: dict[int, list[RunInfo]] = defaultdict(list)
    for item in readers.agent(module).assemble(logs):
        if isinstance(item, Session):
            if item.id not in of_other_runs:
                sessions.append(item)
        elif isinstance(item, RunInfo):
            runs[item.source].append(item)
        else:
            reading.damage.append(item)
    choices = [choose(found, selection) for found in runs.values()]
    counted_with = {member: run for choice in choices for member, run in choice.counted_with.items()}
    reading.choices += choices
    reading.caveats += [c for found in runs.values() for run in found if run.id in counted_with for c in run.caveats]
    if counted_with:
        counted = {session.id for session in sessions if session.run in counted_with}
        of_other_runs.update(session.id for session in sessions if session.id and session.id not in counted)
    if run_of or counted_with:
        sessions = [
            replace(session, run=counted_with[session.run] if session.run else run_of.get(session.file))
            for session in sessions
            if not session.run or session.run in counted_with
        ]
    reading.sessions.append(sessions)


def _log(file: LogFile, result: Scanned, stage: str) -> Log[Any]:
    return Log(file, readers.format_named(result.module, result.format), stage, result.facts)


def _note_flaws(reading: Reading, file: LogFile, result: Scanned) -> None:
    if result.flaws.damaged:
        reading.damage.append(Damage(file, result.flaws.first_offset, result.flaws.first_problem))
    if result.flaws.cut_off:
        reading.caveats.append(CUT_OFF)
    if result.unreadable:
        reading.unread.append((file, result.unreadable))
    elif not result.module:
        reading.passed_over += 1


def _root_name(source: Source) -> str:
    return os.path.basename(os.path.abspath(source.path)) if not source.artifact and os.path.isdir(source.path) else ""


def _wrapped_zips(sources: list[Source], files: list[LogFile]) -> set[int]:
    """The zips that hold only the folder they are named after, as `zip -r logs.zip logs` makes them."""
    tops = defaultdict(set)
    for file in files:
        if file.member is not None:
            tops[file.source].add(file.name.partition("/")[0])
    stems = {index: os.path.splitext(os.path.basename(sources[index].path))[0] for index in tops}
    return {
        index for index, top in tops.items() if top - {"__MACOSX"} == {stems[index]} and not sources[index].artifact
    }


def _stage_of_source(source: Source, count: int) -> str:
    return (count > 1 and (source.artifact or stage_name(_root_name(source)))) or DEFAULT_STAGE


def _leads_to_logs(link: LogFile, sources: list[Source]) -> bool:
    is_log = link.name.lower().endswith((".jsonl", ".ndjson", ".json"))
    if link.member is not None:
        return is_log
    root = os.path.join(os.path.realpath(sources[link.source].path), "")
    return not os.path.realpath(link.path).startswith(root) and (is_log or os.path.isdir(link.path))


def _no_such_run(wanted: str, choices: list[Choice]) -> InputError:
    known = [
        run.id for choice in choices for run in [choice.run, *reversed(choice.earlier + choice.left_out)] if run.id
    ]
    remedy = f"Set `agent-run` to one of: {', '.join(known[:10])}." if known else "Leave `agent-run` out."
    return InputError(f"The logs hold no run named {wanted!r}.", remedy)
