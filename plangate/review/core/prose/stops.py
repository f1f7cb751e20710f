"""The sentences that tell an approver where and why a run is expected to stop."""

from plangate.plans.core.analysis import Analysis
from plangate.review.core.prose.node_words import describe_choice
from plangate.review.core.prose.phrases import Code, Phrase, sentence
from plangate.runs.core.preview.stopping import ExpectedStop


def describe_stop(stop: ExpectedStop, analysis: Analysis) -> Phrase:
    kind, node, awaited, untaken = stop.place
    if kind == "budget_exhausted":
        why = ["because it would go past ", Code("max_steps"), f", which is {analysis.document.limits.max_steps:,}"]
    elif kind == "node_failed":
        why = ["because that step fails, and the plan has no route for its failure"]
    elif untaken:
        condition = describe_choice(analysis, untaken.node, untaken.handle)
        why = ["a join that would wait in vain for ", Code(awaited), ". That step gets there only if ", *condition]
    else:
        why = ["a join that would wait in vain for ", Code(awaited)]
    opening = (
        "as things stand" if stop.is_only_place else "where it stops depends on its way or its timing. In one case"
    )
    return sentence([opening, ", the run would stop at ", Code(node), ", ", *why])
