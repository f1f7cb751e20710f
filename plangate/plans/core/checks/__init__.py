"""The checks that a plan must pass to be frozen. Each yields its issues lazily, and only the first few are taken."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import islice

from msgspec.structs import replace

from plangate.catalog.core.facts import Facts
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.checks import arguments, definitions, flow, references, routine, shape, text, tools, waits
from plangate.plans.core.document import Document
from plangate.plans.core.frozen import Format
from plangate.plans.core.issues import Issue

MAX_ISSUES_PER_CODE = 50

# Only the first issues of a check are taken, so none may yield an advisory issue before a blocking one.
_CHECKS: tuple[Callable[[Analysis], Iterator[Issue]], ...] = (
    shape.missing_or_extra_entries,
    shape.edges_into_the_entry,
    shape.cycles,
    shape.unreachable_nodes,
    shape.duplicate_edges,
    definitions.invalid_ids,
    definitions.unknown_kinds,
    definitions.invalid_fields,
    definitions.invalid_schemas,
    shape.invalid_handles,
    shape.selects_without_default,
    references.invalid_expressions,
    references.unknown_references,
    references.uncertain_references,
    tools.unknown_tools,
    tools.unknown_models,
    tools.unsafe_retries,
    waits.unusable_waits,
    waits.unusable_polls,
    arguments.invalid_arguments,
    tools.unencodable_arguments,
    arguments.items_that_are_no_list,
    arguments.too_many_items,
    arguments.guards_without_argument,
    arguments.unguarded_arguments,
    flow.impossible_joins,
    flow.ambiguous_joins,
    flow.repeated_calls,
    flow.joins_that_may_starve,
    flow.too_many_steps,
    routine.unbounded_amounts,
    flow.too_many_frames,
    text.hidden_characters,
)


def check(
    document: Document,
    facts: Facts,
    fold_issues: Iterable[Issue] = (),
    frozen_format: Format = 2,
    now: datetime | None = None,
) -> list[Issue]:
    """The plan's issues, blocking ones first. `repeats_effect` is not among them, since it needs the family's runs.

    Without `now`, nothing checks how far off the end of a wait is.
    """
    analysis = Analysis(document, facts, frozen_format)
    fold_issues_by_code: dict[str, list[Issue]] = {}
    for issue in fold_issues:
        fold_issues_by_code.setdefault(issue.code, []).append(replace(issue, severity="blocking"))
    distant = waits.distant_waits(document, now) if now else ()
    kinds = [*fold_issues_by_code.values(), distant, *(find(analysis) for find in _CHECKS)]
    issues = dict.fromkeys(issue for found in kinds for issue in _capped(found))
    return sorted(issues, key=lambda issue: issue.severity != "blocking")


def _capped(issues: Iterable[Issue]) -> list[Issue]:
    kept = list(islice(issues, MAX_ISSUES_PER_CODE + 1))
    if len(kept) > MAX_ISSUES_PER_CODE:
        message = f"There are more `{kept[-1].code}` issues than the {MAX_ISSUES_PER_CODE} listed."
        kept[-1] = Issue(kept[-1].code, kept[-1].severity, message, "Mend those, then check again to see the rest.")
    return kept
