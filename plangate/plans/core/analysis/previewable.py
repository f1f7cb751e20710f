"""Works out which values a preview will know. A preview is a dry run that calls only `ungated` tools: its look-ups."""

from plangate.catalog.core.facts import Facts
from plangate.plans.core.analysis.origins import ALL_ARGUMENTS, Origin, Origins
from plangate.plans.core.analysis.parsing import ParsedNodes
from plangate.plans.core.analysis.routes import Routes
from plangate.plans.core.nodes import ITEM, ITEMS, Call, Entry, FieldPath, Node, Reason


def may_be_looked_up(node: Node, facts: Facts) -> bool:
    """Whether a preview invokes this node, given known arguments and no effect before it."""
    if isinstance(node, Reason):
        model = facts.model_for(node.model)
        return model is not None and model.name in facts.ungated
    return isinstance(node, Call) and node.tool in facts.ungated and not (node.poll or node.confirm)


class Previewable:
    """Follows the values that a preview can know through a plan, and invokes nothing."""

    def __init__(self, parsed: ParsedNodes, routes: Routes, origins: Origins, facts: Facts) -> None:
        self.has_lookups = False
        """Whether some route has anything to look up. If not, the plan gets no preview."""
        self._parsed, self._origins = parsed, origins
        self._unknown: set[str] = set()
        """The nodes whose value a preview may not know."""
        # The nodes that are or follow a call with an effect: on some route, and on every route.
        maybe_after: set[str] = set()
        surely_after: set[str] = set()
        for name in routes.order:
            node, sources = parsed.nodes.get(name), routes.arrivals[name].keys()
            tool = facts.tools.get(node.tool) if isinstance(node, Call) else None
            has_effect = tool is not None and tool.has_effect
            if has_effect or sources & maybe_after:
                maybe_after.add(name)
            behind = sources & surely_after
            if has_effect or (behind and (routes.is_join(name) or behind == sources)):
                surely_after.add(name)
            is_known = node is not None and all(self._is_known(name, place) for place in parsed.values[name])
            if isinstance(node, Call | Reason):
                is_known = is_known and may_be_looked_up(node, facts)
                self.has_lookups |= is_known and name not in surely_after
                is_known = is_known and name not in maybe_after
            if not is_known or isinstance(node, Entry):
                self._unknown.add(name)

    def shows(self, call: str, argument: str) -> bool:
        """Whether this argument, which is no constant, depends only on constants and on look-ups."""
        place = ("args", argument) if ("args", argument) in self._parsed.values[call] else ("args",)
        dependencies = self._origins.arguments[call][argument].dependencies
        return any(each.kind in ("call", "reason") for each in dependencies) and self._is_known(call, place)

    def _is_known(self, node: str, place: FieldPath) -> bool:
        if (value := self._parsed.values[node][place]) is None:
            return False
        local = self._parsed.nodes[node].local_names(place)
        if ITEM in local and ITEM in value.references and not self._is_known(node, ITEMS):
            return False
        # An origin adds what decides the route, but lists only the first few of the nodes that a value reads.
        deciding = {each.node for each in self._origin(node, place).dependencies}
        return self._unknown.isdisjoint(value.references.difference(local) | deciding)

    def _origin(self, node: str, place: FieldPath) -> Origin:
        if place == ITEMS:
            return self._origins.items[node]
        if place[0] == "args":
            return self._origins.arguments[node].get(str(place[1]) if place[1:] else ALL_ARGUMENTS, Origin())
        return self._origins.values[node]
