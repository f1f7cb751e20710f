"""Checks `call` and `reason` nodes against the catalog of tools and models."""

from collections.abc import Iterator

from plangate.catalog.core.facts import ToolFacts
from plangate.catalog.core.urlencoding import NotEncodable, fields_of
from plangate.common.jsontext import Json
from plangate.common.wording import listed, nearest, quoted, shortened
from plangate.plans.core.analysis import ALL_ARGUMENTS, Analysis, Origin
from plangate.plans.core.issues import Issue, blocking
from plangate.plans.core.nodes import Call, Reason


def known_calls(plan: Analysis) -> Iterator[tuple[str, Call, ToolFacts]]:
    """Each call whose tool is in the catalog. One with a wrong field is skipped: that has its own issue."""
    for name, node in plan.nodes.items():
        if isinstance(node, Call) and node.tool in plan.facts.tools and name not in plan.parsed.field_errors:
            yield name, node, plan.facts.tools[node.tool]


def unknown_tools(plan: Analysis) -> Iterator[Issue]:
    tools, unavailable = plan.facts.tools, plan.facts.unavailable
    for name, node in plan.nodes.items():
        if not isinstance(node, Call) or node.tool in tools:
            continue
        if node.tool in plan.facts.forbidden:
            yield tool_not_allowed(name, node.tool)
            continue
        message = f"{quoted(name)} calls {quoted(node.tool)}, which is not in the catalog."
        if why := unavailable.get(node.tool) or unavailable.get(node.tool.partition(".")[0]):
            message = f"{quoted(name)} calls {quoted(node.tool)}, which is unavailable. {shortened(why, 600)}"
            fix = "The plan may be right. Ask the operator to mend that server, then try again."
        elif tools:
            fix = f"{nearest(node.tool, tools)}The tools are: {listed(tools)}."
        else:
            fix = "The catalog is empty. The operator names modules in PLANGATE_TOOLS, or servers in plangate.toml."
        yield blocking("unknown_tool", message, fix, name).at("tool")


def tool_not_allowed(node: str, tool: str) -> Issue:
    message = f"{quoted(node)} calls {quoted(tool)}, which the plan's author may not use."
    fix = "Use another tool, or ask an admin to add the author to a group that may use this one."
    return blocking("tool_not_allowed", message, fix, node).at("tool")


def unknown_models(plan: Analysis) -> Iterator[Issue]:
    models = plan.facts.models
    for name, node in plan.nodes.items():
        if not isinstance(node, Reason) or plan.facts.model_for(node.model):
            continue
        if not models:
            message = f"{quoted(name)} asks a model, and none is configured."
            fix = "The operator adds one to plangate.toml: a `[models.NAME]` section with `url` and `model`."
        elif node.model is None:
            message = f"{quoted(name)} names no model, and none is the default."
            fix = f"Set `model` to one of: {listed(models)}."
        else:
            message = f"{quoted(name)} asks the model {quoted(node.model)}, which is not configured."
            fix = f"{nearest(node.model, models)}The models are: {listed(models)}."
        yield blocking("unknown_model", message, fix, name).at("model")


def unencodable_arguments(plan: Analysis) -> Iterator[Issue]:
    """Finds constants that an HTTP tool can't put in its URL or form."""
    for name, _, tool in known_calls(plan):
        if not tool.places:
            continue
        for argument, value in _known_values(plan.arguments(name)):
            try:
                if argument in tool.places:
                    fields_of(tool, argument, value)
            except NotEncodable as error:
                fix = f"Give {quoted(argument)} another value, or leave it out if it is optional."
                yield blocking("invalid_args", f"In {quoted(name)}, {error}.", fix, name).at("args", argument)
                break


def _known_values(arguments: dict[str, Origin]) -> Iterator[tuple[str, Json]]:
    for name, origin in arguments.items():
        for value in origin.values:
            if name != ALL_ARGUMENTS:
                yield name, value
            elif isinstance(value, dict):
                yield from value.items()


def unsafe_retries(plan: Analysis) -> Iterator[Issue]:
    """Finds calls that ask to be repeated although that is not safe."""
    for name, call, tool in known_calls(plan):
        if tool.replay_safe and call.replay_safe is not False:
            continue
        asked = {
            "on_indeterminate": call.on_indeterminate == "retry",
            "retries": call.retries > 0,
            "replay_safe": call.replay_safe is True,
        }
        if fields := [field for field, is_set in asked.items() if is_set]:
            why = "it sets `replay_safe: false`" if tool.replay_safe else f"{quoted(tool.name)} is not replay-safe"
            message = f"{quoted(name)} allows its call to be repeated ({listed(fields)}), but {why}."
            fix = (
                f"Remove {listed(fields)}. An `error` edge handles a failure, and a call whose outcome is unknown "
                "then waits for a person."
            )
            yield blocking("unsafe_retry", message, fix, name).at(fields[0])
