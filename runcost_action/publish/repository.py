"""What a repository's descriptions and ledger say was spent, each run once."""

from collections.abc import Callable
from datetime import datetime, time

from runcost_action.count.cells import LOWER_BOUND
from runcost_action.count.overlap import Share, settle
from runcost_action.errors import ForgeError
from runcost_action.forge.client import Forge
from runcost_action.forge.records import PullRequest
from runcost_action.publish.ledger import Ledger, owners
from runcost_action.publish.run_list import read_runs
from runcost_action.report import Notice, Run
from runcost_action.spend.expenses import Expense, Expenses, of_shares
from runcost_action.spend.period import Period
from runcost_action.spend.spending import PullRequestFacts

_MOST_NAMED = 20


def repository_expenses(forge: Forge, ledger_name: str, period: Period, progress: Callable[[int], None]) -> Expenses:
    """`progress` is told how many pull requests have been read."""
    ledger = _read_ledger(forge, ledger_name) if ledger_name else None
    since = datetime.combine(period.since, time.min).astimezone() if period.since else None
    pulls: dict[int, PullRequest] = {}
    for pull in forge.all_pull_requests(since):
        pulls[pull.number] = pull
        progress(len(pulls))

    # Each record of a run, with the pull request that it points to. Only a job can write to the ledger, so it is first.
    records: list[tuple[Run, int | None]] = []
    unread: list[tuple[str, int | None]] = []
    if ledger:
        stored = ledger.records
        records += zip([record.run for record in stored], owners(stored, pulls.values()), strict=True)
        unread += [(problem, None) for problem in ledger.unread]
    for number in sorted(pulls):
        listed = read_runs(pulls[number].body or "", number)
        records += [(run, number) for run in listed.runs]
        if listed.unreadable:
            unread.append((f"A run in the description of pull request {number} could not be read or counted.", number))

    shares = settle([run for run, _ in records])
    items = of_shares(shares, [_pull_request_of(share, records) for share in shares])
    items += [Expense(cells=[LOWER_BOUND], pull_request=number) for _, number in unread]
    facts = {number: _facts(pull) for number, pull in pulls.items()}
    return Expenses(items, _notices([problem for problem, _ in unread]), facts)


def _read_ledger(forge: Forge, name: str) -> Ledger:
    ledger = Ledger(forge.config, name)
    ledger.read()
    if not ledger.exists:  # A mistyped name would leave out every run that has no pull request.
        raise ForgeError(
            f"{forge.config.repository} has no ledger named {name}.",
            "Check `ledger`. The first run that is published with it creates the ledger.",
        )
    return ledger


def _pull_request_of(share: Share, records: list[tuple[Run, int | None]]) -> int | None:
    """A planning run is listed on its own pull request and on the one that closes its issue. It counts for its own."""
    holders = [number for index in share.sources if (number := records[index][1])]
    own = share.run.origin.pull_request if share.run.origin else None
    return own if own in holders else next(iter(holders), None)


def _facts(pull: PullRequest) -> PullRequestFacts:
    if pull.merged_at:
        return PullRequestFacts(pull.title, pull.html_url, "merged", pull.merged_at.astimezone().date())
    return PullRequestFacts(pull.title, pull.html_url, "open" if pull.state == "open" else "closed")


def _notices(problems: list[str]) -> list[Notice]:
    messages = problems[:_MOST_NAMED]
    if len(problems) > _MOST_NAMED:
        messages.append(f"{len(problems) - _MOST_NAMED:,} more records could not be read.")
    return [Notice("unread-record", message) for message in messages]
