"""Patterns with look-around, as zod 4 writes them into the schemas of MCP servers."""

import pytest

from plangate.common.schemas import InvalidSchema, Schema
from tests.language.helpers import findings
from tests.support.documents import look, plan

ZOD = {
    "email": r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$",
    "hostname": r"^(?=.{1,253}\.?$)[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
    r"(?:\.[a-zA-Z0-9](?:[-0-9a-zA-Z]{0,61}[0-9a-zA-Z])?)*\.?$",
    "duration": r"^P(?:(\d+W)|(?!.*W)(?=\d|T\d)(\d+Y)?(\d+M)?(\d+D)?(T(?=\d)(\d+H)?(\d+M)?(\d+([.,]\d+)?S)?)?)$",
}


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        ("email", "a.b@example.com", "a..b@example.com"),
        ("hostname", "db-1.example.com", "a." * 130 + "com"),
        ("duration", "P1DT2H", "P1W1D"),
    ],
)
def test_an_operator_s_pattern_may_look_ahead(kind, good, bad):
    schema = Schema({"items": {"pattern": ZOD[kind]}})
    assert schema.problem([good] * 50_000) is None
    assert "does not match" in schema.problem([bad])


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"pattern": r"(a+)+\1b"}, "a" * 100),
        ({"not": {"pattern": r"(a+)+\1b"}}, "a" * 100 + " aab"),
        ({"pattern": "(?=.*x)y"}, "a" * 100_000),
        ({"pattern": "^((?=.*x)a)*x$"}, "a" * 100_000 + "x"),
        ({"items": {"not": {"pattern": "(?=.*x)y"}}}, ["a" * 2_000] * 1_000),
    ],
    ids=["exponential", "negated", "quadratic", "in a repeat", "many texts"],
)
def test_a_match_that_takes_too_much_work_refuses_the_value(schema, value):
    assert Schema(schema).problem(value).endswith("takes too much work")


def test_a_python_tool_s_parameter_may_have_such_a_pattern(load, ctx):
    python = f"""
        import pydantic
        @tool(name="ping", effect="read")
        def ping(host: str = pydantic.Field(pattern={ZOD["hostname"]!r})):
            return host
    """
    tool = load(python=python).tool("ping")
    assert tool.invoke(ctx, {"host": "example.com"}) == "example.com"
    assert "does not match" in Schema(tool.facts.args_schema).problem({"host": "a..b"})


def test_counting_its_work_changes_neither_a_pattern_s_meaning_nor_its_text():
    pattern = r"^(?=.)\(?=[(?=]$"
    assert Schema({"pattern": pattern}).problem("(=?") is None
    assert Schema({"pattern": pattern}).problem("=!") == f'"=!" does not match "{pattern}"'


def test_a_malformed_pattern_is_still_refused():
    with pytest.raises(InvalidSchema, match="regex"):
        Schema({"pattern": "(?=a"})


def test_a_plan_s_own_pattern_may_not_look_ahead():
    assert findings(plan("start>a", a=look("a", guards={"value": {"pattern": "(?=a)"}}))) == [("invalid_node", "a")]
