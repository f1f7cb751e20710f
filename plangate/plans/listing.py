"""Lists of plans: their filters, and the cached columns that make them quick."""

from collections import Counter
from typing import Any, NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet

from plangate.accounts.models import Account
from plangate.common.hidden import reveal
from plangate.common.jsontext import JsonObject
from plangate.common.rows import insert_row, rows_where
from plangate.plans.access import visible
from plangate.plans.core.frozen import Frozen, named_tools
from plangate.plans.models import Plan, ToolUse

_FILTER_CHARACTERS = 1000
"""A filter is cut here, past the length of any name, because SQLite refuses a very long pattern."""


class NameFilter(NamedTuple):
    """A typed filter on names. It matches any part of one in any case, or in double quotes only a whole name."""

    text: str
    is_whole: bool

    @classmethod
    def typed(cls, text: str) -> "NameFilter":
        # Hidden characters are escaped, as they are in the columns. That also keeps NUL out of the query.
        text = reveal(text.strip()[:_FILTER_CHARACTERS])
        is_quoted = len(text) > 2 and text[0] == text[-1] == '"'
        return cls(text[1:-1] if is_quoted else text, is_quoted)

    def on(self, field: str) -> Q:
        """The filter as a query condition. It suits only ASCII names, since SQLite folds the case of no others."""
        return Q((f"{field}__{'iexact' if self.is_whole else 'icontains'}", self.text))

    def matches(self, name: str) -> bool:
        text, name = self.text.casefold(), name.casefold()
        return text == name if self.is_whole else text in name


_TITLE_CHARACTERS = 200
_MOST_CALLS = 2**53
_FEW_PLANS = 5_000


def find_plans(
    account: Account,
    *,
    state: str = "",
    author: str = "",
    tool: str = "",
    search: str = "",
    oldest_first: bool = True,
    exact_names: bool = False,
) -> QuerySet[Plan]:
    """The plans that match, in the order in which they entered their state, with `author` and `changes` loaded.

    `author` and `tool` are matched as a `NameFilter`, or for a program with `exact_names` as they are.
    """
    # Hidden characters are escaped, as they are in the columns. That also keeps NUL out of the query.
    filters = {"state": reveal(state), "search_text__contains": reveal(search.strip()[:_TITLE_CHARACTERS]).casefold()}
    plans = visible(account).filter(**{lookup: value for lookup, value in filters.items() if value})
    if author:
        named = Q(username=reveal(author)) if exact_names else NameFilter.typed(author).on("username")
        plans = plans.filter(_created_by(list(Account.objects.filter(named).values_list("pk", flat=True))))
    if tool:
        uses = ToolUse.objects.filter(tool=reveal(tool)) if exact_names else uses_of(NameFilter.typed(tool))
        plans = plans.filter(plan_among(uses, "pk", _FEW_PLANS))
    order = ("state_since", "id") if oldest_first else ("-state_since", "-id")
    return plans.order_by(*order).prefetch_related("author", "tool_uses")


def _created_by(authors: list[int]) -> Q:
    """The condition that one of these accounts created the plan, written so that SQLite picks a good index."""
    if len(authors) > 1 and Plan.objects.filter(author__in=authors)[_FEW_PLANS:].exists():
        return Q(Exists(Account.objects.filter(pk=OuterRef("author"), pk__in=authors)))
    return Q(author__in=authors)


def uses_of(tool: NameFilter) -> QuerySet[ToolUse]:
    """The uses of every tool that matches. There are few names, and an index then finds their uses."""
    return ToolUse.objects.filter(tool__in=list(filter(tool.matches, ToolUse.names())))


def plan_among(rows: QuerySet[Any], field: str, few: int) -> Q:
    """The condition that `field` names the plan of one of these rows.

    SQLite does not reorder a query. Up to `few` rows are quickest listed first. More are quickest tested one plan at
    a time, since a page is then soon full.
    """
    if rows[few:].exists():
        return Q(Exists(rows.filter(plan=OuterRef(field))))
    return Q((f"{field}__in", rows.values("plan")))


def refresh_columns(plan: Plan, content: Frozen) -> None:
    """Updates the plan's cached title and tools, in the transaction that gives it this content."""
    title = content.document.title
    title = reveal(title if len(title) <= _TITLE_CHARACTERS else f"{title[:_TITLE_CHARACTERS]}…")
    search_text = f"{plan.pk} {title}".casefold()
    is_routine = bool(content.document.routine)
    if (title, search_text, is_routine) != (plan.title, plan.search_text, plan.is_routine):
        plan.title, plan.search_text, plan.is_routine = title, search_text, is_routine
        plan.store("title", "search_text", "is_routine")

    calls: Counter[str] = Counter()
    for _, name, node in named_tools(content.document):
        calls[name] += _max_calls(node)
    uses = {(reveal(name), tool.effect, min(calls[name], _MOST_CALLS)) for name, tool in content.tools.items()}
    stored = {(use.tool, use.effect, use.calls) for use in rows_where(ToolUse, "plan_id = %s", plan.pk)}
    if uses != stored:
        if stored:
            plan.tool_uses.all().delete()
        for tool, effect, count in uses:
            insert_row(ToolUse(plan_id=plan.pk, tool=tool, effect=effect, calls=count))


def _max_calls(node: JsonObject) -> int:
    match node.get("for_each"):
        case {"max_items": int(most)} if most > 1:
            return most
        case _:
            return 1
