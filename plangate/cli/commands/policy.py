"""`plangate policy`: what this machine's policy asks of a plan, with no server."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import typer

from plangate.cli.commands.check import SourceFile
from plangate.common.errors import Refusal

if TYPE_CHECKING:
    from plangate.plans.core.analysis import Analysis


def register(app: typer.Typer) -> None:
    app.command()(policy)


def policy(file: SourceFile) -> None:
    """Say which rules hold for a plan, and whose votes it would need."""
    from plangate.catalog.registry import catalog
    from plangate.common.wording import one_line
    from plangate.plans.core.analysis import Analysis
    from plangate.plans.core.fold import fold_document
    from plangate.plans.core.frozen import facts_used
    from plangate.plans.core.reading import read_document
    from plangate.plans.policy import issues_of_unsaved
    from plangate.plans.startup_checks import check_rules, check_tool_facts

    check_tool_facts()
    check_rules()
    folded, offered = fold_document(read_document(file).document()), catalog().facts()
    for issue in issues_of_unsaved(folded, offered):
        if issue.severity == "blocking":
            raise Refusal("blocking_issues", issue.message, "`plangate check` lists what keeps it from being frozen.")
    for line in _report(Analysis(folded.document, facts_used(folded.document, offered)[0])):
        typer.echo(one_line(line))


def _report(plan: "Analysis") -> Iterator[str]:
    from plangate.plans.core.amounts import amount_words
    from plangate.plans.core.totals import plan_totals, totals_for_rules
    from plangate.plans.policy import condition_of, demands_of, policy, users_of

    rules, tools = policy(), list(plan.facts.tools.values())
    totals = totals_for_rules(plan, plan_totals(plan))
    if totals:
        amounts = " and ".join(
            ("at most " if amount.is_finite() else "") + amount_words(amount, unit)
            for unit, amount in sorted(totals.items())
        )
        yield f"{'On its worst day' if plan.document.routine else 'Before any look-up'}, it comes to {amounts}."
    holding = rules.rules_for(tools, totals)
    named = {n: [tool for tool in tools if rule.matches(tool.name)] for n, rule in enumerate(rules.rules)}
    for number, its_tools in named.items():
        if not its_tools:
            continue
        rule = rules.rules[number]
        verdict = "holds" if rule in holding else "does not hold at this total"
        yield f"policy.rules.{number} {verdict}: {', '.join(sorted(tool.name for tool in its_tools))}"
        if users := users_of([rule]):
            yield f"    Only for {users}{'' if rule.above is None else ', at any total'}."
        if demands := demands_of(rule):
            condition = condition_of(rule, its_tools[0].unit or "")
            yield f"    It asks for {demands}{f', {condition}' if condition else ''}."
    if not any(named.values()):
        yield "No rule names any of its tools."
    yield f"It needs {rules.votes_needed(tools, totals)}."
    if confirmed := rules.confirmed_tools(tools, totals):
        yield f"Each call of {', '.join(sorted(confirmed))} waits for a person."
    if groups := sorted({group for rule in holding for group in rule.approvers}):
        yield f"Only its authors, approvers in {' or '.join(groups)}, auditors and admins read it."
    if plan.previewable.has_lookups and any(rule.above is not None for rule in holding):
        yield "Its preview may show a lower total, which is then the one that counts."
