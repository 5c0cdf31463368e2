"""A shortened record has one span, a *bundle*, for many sessions. It can only be compared with another bundle."""

from collections import defaultdict

from msgspec.structs import replace

from runcost_action.count.groups import linked
from runcost_action.count.spans import Claim, are_apart_in_time, bundled, relatives_of, sessions_in
from runcost_action.report import Span

_UNLISTED = -1


def join_bundled(claims: list[Claim]) -> list[Claim]:
    """Bundles each run's spans of the sessions that some run has in a bundle."""
    bundles = [claim.span for claim in claims if claim.span.sessions is not None]
    if not bundles:
        return claims
    groups = linked(sessions_in(bundle) for bundle in bundles)
    group_of = {name: group[0] for group in groups for index in group for name in sessions_in(bundles[index])}
    unnamed = [claim.span for claim in claims if claim.span.unnamed and claim.span.sessions is None]
    # A bundle that does not name all its sessions may hold anything from its time. So may one beside an unnamed span.
    vague = [bundle for bundle in bundles if not bundle.sessions or bundle.unnamed or _meets(bundle, unnamed)]
    kept, members = [], defaultdict(list)
    for claim in claims:
        span = claim.span
        if not span.session and span.sessions is None:
            kept.append(claim)
        elif _meets(span, vague):
            members[claim.run, _UNLISTED].append(claim)
        elif listed := [group_of[name] for name in (*sessions_in(span), *relatives_of(span)) if name in group_of]:
            members[claim.run, listed[0]].append(claim)
        else:
            kept.append(claim)
    for (run, group), joining in members.items():
        bundle = bundled([claim.span for claim in joining])
        kept.append(
            Claim(
                run,
                replace(bundle, sessions="") if group == _UNLISTED else bundle,
                joined_from=[span for claim in joining for span in claim.joined_from or [claim.span]],
                unsure=any(claim.unsure for claim in joining),
            )
        )
    return kept


def _meets(span: Span, others: list[Span]) -> bool:
    return not all(are_apart_in_time(span, other) for other in others)
