"""A catalog and a scope that need no server."""

from hypothesis import strategies as st

from plangate.catalog.core.facts import Facts, ModelFacts, ToolFacts
from plangate.plans.core.analysis import Analysis
from plangate.plans.core.checks import check
from plangate.plans.core.document import parse_document
from plangate.plans.core.expressions import Expression, ExpressionFailed
from plangate.plans.core.fold import fold_document


def tool(name, effect, replay_safe, required=(), **properties):
    schema = {"type": "object", "properties": properties, "required": [*required], "additionalProperties": False}
    return ToolFacts(name, schema, effect, replay_safe, "1", "nowhere")


TOOLS = [
    tool("test.look", "read", True, value={}),
    tool("test.send", "write", False, value={}),
    tool("test.store", "write", True, value={}),
    tool("test.charge", "write", False, ["cents"], cents={"type": "integer"}, note={"type": "string"}),
]
FACTS = Facts({each.name: each for each in TOOLS}, {"small": ModelFacts("small", "small-1", "nowhere", default=True)})

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=12,
)


class Scope:
    def __init__(self, **values):
        self.values = values

    def value(self, name):
        return self.values[name]

    def read_artifact(self, handle, max_bytes):
        if "content" not in handle:
            raise ExpressionFailed("no such artifact")
        return handle["content"].encode("latin-1")


def evaluate(text, /, **values):
    return Expression(text).evaluate(Scope(**values))


def issues(document, facts=FACTS):
    folded = fold_document(parse_document(document))
    return check(folded.document, facts, folded.issues)


def findings(document, facts=FACTS):
    return [(issue.code, issue.node) for issue in issues(document, facts)]


def analyse(document):
    return Analysis(parse_document(document), FACTS)
