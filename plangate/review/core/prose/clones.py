"""The sentences that warn an approver where a plan would repeat calls that related plans have already made.

A *clone* is a copy of a plan, and a *family* is an original plan with all its clones. A call is *reused* if it takes
the recorded result of the family's earlier call, and *repeated* if it is made again. `frozen` is the plan's content,
and `repeats` is the result of comparing its calls with the family's.
"""

from collections.abc import Container

from plangate.common.wording import counted
from plangate.plans.core.frozen import Frozen
from plangate.review.core.prose.phrases import Code, Phrase, name_list
from plangate.review.core.repeats import Repeats, visible_calls

_MAX_NAMES = 10_000  # so high that a list of node names is in practice never cut short


def clone_opening(frozen: Frozen, repeats: Repeats) -> list[Phrase]:
    """The first lines of the warning: which plan this is a clone of, and which nodes may repeat an effect.

    Empty for an original plan whose family has made no call.
    """
    lines: list[Phrase] = []
    if frozen.provenance:
        lines.append(["This is a clone of ", Code(frozen.provenance.parent), "."])
    if repeats.repeating:
        again = name_list([each.node for each in repeats.repeating], _MAX_NAMES)
        lines.append(["It may repeat the effect of ", *again, "."])
    elif repeats.family.calls:
        lines.append(["No call that is known so far repeats an effect."])
    elif frozen.provenance:
        lines.append(["No plan of its family has made a call, so there is nothing to repeat."])
    return lines


def counts_in_words(repeats: Repeats) -> list[Phrase]:
    """Lines such as "Its calls that change something: 13 reused, 17 new, 0 repeated.", and their caveats."""
    if not (counts := repeats.counts):
        return []
    lines: list[Phrase] = []
    if counts.reused or counts.new or counts.repeated or not counts.uncounted_nodes:
        numbers = f"{counts.reused:,} reused, {counts.new:,} new, {counts.repeated:,} repeated"
        lines.append([f"Its calls that change something: {numbers}{' so far' if counts.uncounted_nodes else ''}."])
    if counts.done_since:
        calls, that_is = counted(counts.done_since, "call"), "That is" if counts.done_since == 1 else "Those are"
        lines.append([f"Its family has since completed {calls} that the preview shows. {that_is} not made again."])
    if counts.uncounted_nodes:
        nodes = name_list(list(counts.uncounted_nodes), _MAX_NAMES)
        caveat = "A repeat that is not listed here waits for a person."
        lines.append(["Whether the calls of ", *nodes, f" are new or repeated can't be known yet. {caveat}"])
    if succeeded := sum(call.outcome == "completed" for call in repeats.listed.values()):
        lines.append(
            [f"Of the earlier calls that it may repeat, {succeeded:,} succeeded. A repeat does that work twice."]
        )
    if repeats.reused_reads:
        nodes = name_list(list(repeats.reused_reads), _MAX_NAMES)
        lines.append(["It takes the recorded answer of ", *nodes, ", and not what would be answered today."])
    return lines


def clone_warning(frozen: Frozen, repeats: Repeats, unreadable: Container[str]) -> list[Phrase]:
    """The whole warning: the opening, the counts, and how each of the family's calls ended.

    `unreadable` holds the ids of plans that the reader may not see. Only the number of their calls is given.
    """
    readable, hidden_count = visible_calls(repeats.family.calls, unreadable)
    past: list[Phrase] = [
        ["In ", Code(each.plan), ", the step ", Code(each.node), f" {each.how_it_ended}."] for each in readable
    ]
    if hidden_count:
        past.append([f"The family has made {counted(hidden_count, 'call')} in plans that you may not read."])
    return [*clone_opening(frozen, repeats), *counts_in_words(repeats), *past]
