"""A tool gets exactly the arguments that the approver saw."""

import json
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import pytest

from plangate.catalog import registry
from plangate.catalog.python.functions import LocalTools
from plangate.catalog.settings import CatalogSettings
from plangate.common.environment import home
from plangate.common.subschemas import Subschemas, with_integers
from plangate.plans import content, lifecycle
from plangate.plans.core.frozen import Frozen
from plangate.review import gate
from plangate.review.description import prose
from plangate.runs import control
from plangate.runs.core.evaluation import Evaluator
from tests.catalog.endpoint import serving
from tests.evidence.packs import exported, verified
from tests.language.helpers import issues
from tests.support.documents import call, expr, look, plan, send
from tests.support.plans import frozen, refused
from tests.support.runs import Started

MODULES = ["tests.support.tools", "tests.runs.typed_tools"]


@pytest.fixture
def offer(configure):
    """Makes the typed tools, and those of a `plangate.toml`, this process's catalog."""
    with ExitStack() as stack:

        def offer(toml=""):
            configure(toml)
            stack.enter_context(
                registry.using(registry.Catalog(LocalTools(MODULES, home()), CatalogSettings.from_file()))
            )
            return registry.catalog().facts()

        yield offer


def from_a_call(tool, args, guard=True):
    """A plan whose arguments are known only in the run."""
    opened = {name: expr(f"a.value.{name}") for name in args}
    return plan("start>a>b", a=look(args), b=call(tool, opened, guards=dict.fromkeys(args, guard)))


DROPPED = {
    "model": {"options": {"table": "orders", "dryrun": True}},
    "dataclass in a list": {"lines": [{"table": "a"}, {"table": "b", "dryrun": True}]},
    "TypedDict in a dict": {"filters": {"old": {"table": "a", "dryrun": True}}},
    "union in a tuple": {"either": [{"table": "a", "dryrun": True}, 1]},
}


@pytest.mark.parametrize("args", DROPPED.values(), ids=DROPPED)
def test_a_key_that_would_be_dropped_is_refused_at_the_freeze_or_before_the_call(offer, runner, args):
    facts = offer()
    partly_open = json.loads(json.dumps(args).replace('"table": "a"', '"table": {"$expr": "start.t"}'))
    for node in (
        call("db.purge", args),
        call("db.purge", expr("item"), for_each={"items": [{}, args], "max_items": 2}),
        call("db.purge", partly_open, guards=dict.fromkeys(args, True)),
    ):
        (issue,) = issues(plan("start>a", fields={"t": True}, a=node), facts)
        assert (issue.code, "'dryrun' was unexpected" in issue.message) == ("invalid_args", True)
    run = runner.run(from_a_call("db.purge", args), "node_failed")
    assert run.value("b")["error"]["code"] == "invalid_args"
    assert "args" not in run.events("node_entered", node="b")[0]


def test_open_parts_of_a_value_are_not_held_against_it(offer):
    args = {"options": {"table": expr("start.t"), "dry_run": expr("start.t")}, "either": [expr("start.t"), 1]}
    node = call("db.purge", args, guards=dict.fromkeys(args, True))
    assert issues(plan("start>a", fields={"t": True}, a=node), offer()) == []


def test_a_model_that_allows_extra_keys_keeps_them_but_takes_no_field_for_one(offer, runner):
    facts = offer()
    given = plan("start>a", a=call("db.purge", {"loose": {"dry_run": True, "note": 1}}))
    assert runner.run(given).value("a") == "[Loose(dry_run=True, note=1)]"
    both = plan("start>a", a=call("db.purge", {"loose": {"dry_run": True, "dryRun": False}}))
    assert [issue.code for issue in issues(both, facts)] == ["invalid_args"]


def test_a_union_takes_the_member_that_drops_nothing(offer, runner):
    offer()
    options = {"dryrun": True, "table": "a"}
    assert runner.run(plan("start>a", a=call("db.set", {"options": options}))).value("a") == repr(options)


def each(*items):
    return call("db.purge", expr("item"), for_each={"items": list(items), "max_items": 3})


@pytest.mark.parametrize(
    ("node", "shown", "not_shown"),
    [
        (call("db.purge", {"options": {"table": "a"}}), "`options.dry_run`: `false`; the tool's default.", "quantity"),
        (call("db.purge", {"options": {"table": "a", "dry_run": True}}), "`filters` is `null`", "options.dry_run"),
        (call("db.purge", {"either": [{"table": "a", "quantity": 2}, 1]}), "`limit`: `100`", "dry_run"),
        (
            call("db.purge", {"lines": [{"table": "a", "quantity": 2}, {"table": "b"}]}),
            "`lines[].quantity`: `1`; the tool's default, wherever it is left out.",
            "dry_run",
        ),
        (each({"options": {"table": "a"}}), "`options.dry_run`: `false`; the tool's default.", "wherever"),
        (each({"limit": 1}, {}), "`limit`: `100`; the tool's default, wherever it is left out.", "dry_run"),
        (each({"limit": 1}, {"limit": 2}), "`options` is `null`", "`limit`: "),
        (
            call("db.purge", {"options": {"table": expr("start.t")}}, guards={"options": True}),
            "`options.dry_run`: `false`; the tool's default.",
            "wherever",
        ),
        (
            call("db.purge", {"lines": expr("start.t")}, guards={"lines": True}),
            "`lines[].quantity`: `1`; the tool's default, wherever it is left out.",
            "dry_run",
        ),
        (call("db.archive", {"retention": {}}), "`policy.force`: `true`; the tool's default.", "after.days"),
        (call("db.archive", {"retention": {"after": {}}}), "`retention.after.days`: `30`", "after.after.days"),
        (
            call("db.archive", {"retention": expr("start.t")}, guards={"retention": True}),
            "`retention.id`: left out; the tool works out a default of its own, wherever",
            "after.after",
        ),
    ],
)
def test_the_approver_sees_each_default_that_will_apply(offer, cast, node, shown, not_shown):
    offer()
    text = prose(cast.approver, frozen(cast, plan("start>a", fields={"t": True}, a=node)).pk)
    assert shown in text
    assert not_shown not in text


INTEGER, NUMBER = {"type": "integer"}, {"type": "number"}


@pytest.mark.parametrize(
    ("schema", "value", "sent"),
    [
        ({"items": {"type": ["integer", "null"]}}, [500.0, None, -0.0, 1e22], [500, None, 0, 10**22]),
        ({"prefixItems": [NUMBER], "items": INTEGER}, [1.0, 2.0], [1.0, 2]),
        ({"$schema": "http://json-schema.org/draft-07/schema#", "items": [INTEGER]}, [1.0, 2.0], [1, 2.0]),
        (
            {"patternProperties": {"^n": INTEGER}, "additionalProperties": NUMBER},
            {"n": 1.0, "x": 1.0},
            {"n": 1, "x": 1.0},
        ),
        ({"properties": {"a/b": INTEGER, "c": {"$ref": "#/properties/a~1b"}}}, {"c": 1.0}, {"c": 1}),
        ({"allOf": [{"items": {"enum": [1, 2]}}]}, [2.0], [2]),
        ({"anyOf": [INTEGER, NUMBER]}, 1.0, 1.0),
        (INTEGER, 1.5, 1.5),
        (
            {
                "$schema": "http://json-schema.org/draft-07/schema#",
                "definitions": {"whole": {"properties": {"n": INTEGER}, "required": ["id"]}},
                "items": {"anyOf": [{"$ref": "#/definitions/whole"}, {"properties": {"n": NUMBER}}]},
            },
            [{"id": "a", "n": 1.0}, {"n": 1.0}],
            [{"id": "a", "n": 1}, {"n": 1.0}],
        ),
        ({"if": {"minItems": 2}, "then": {"items": INTEGER}}, [1.0, 2.0], [1, 2]),
    ],
)
def test_a_whole_number_is_an_integer_exactly_where_the_schema_asks_for_one(schema, value, sent):
    assert repr(with_integers(value, Subschemas.root(schema))) == repr(sent)


def test_a_computed_integer_is_shown_recorded_and_sent_as_one_to_every_kind_of_tool(offer, runner, tmp_path):
    schema = {"type": "object", "properties": {"ids": {"type": "array", "items": INTEGER}}}
    (tmp_path / "tools.json").write_text(json.dumps([{"name": "act", "inputSchema": schema}]))
    command = [sys.executable, str(Path(__file__).parents[1] / "catalog" / "stdio_server.py"), str(tmp_path)]
    with serving() as endpoint:
        offer(f"""
            mcp.box.command = {json.dumps(command)}
            [http.refund]
            method = "POST"
            url = "{endpoint.url}/orders/{{id}}/refund"
            args = {{id = {{type = "integer"}}, cents = {{type = "integer"}}, rate = {{type = "number"}}}}
        """)
        half = expr("1000 / 2")
        args = {"id": expr("start.n / 2"), "cents": half, "rate": half}
        document = plan(
            "start>a>b>c",
            fields={"n": INTEGER},
            a=call("refund", args, guards={"id": INTEGER}),
            b=call("box.act", {"ids": [half]}),
            c=call("db.purge", {"lines": [{"table": "a", "quantity": half}]}),
        )
        run = runner.run(document, n=2084)
    assert (endpoint.requests[0].path, repr(endpoint.requests[0].body)) == (
        "/orders/1042/refund",
        "{'cents': 500, 'rate': 500.0}",
    )
    assert '"ids": [500]' in (tmp_path / "heard").read_text()
    recorded = json.dumps([event.get("args") for event in run.events("node_entered")])
    assert (recorded.count("500"), recorded.count(".0")) == (4, 1)
    shown = prose(runner.cast.approver, run.id)
    assert (shown.count("500"), shown.count("500.0")) == (4, 1)
    verified(exported(runner.cast, run.id))


@pytest.mark.parametrize(
    ("guard", "fits", "misses", "words"),
    [
        ({"maximum": 5000}, 4999.5, "a million", "a number of at most 5,000"),
        ({"maxLength": 3}, "abc", 10**6, "any text of up to 3 characters"),
        ({"format": "email"}, "a@example.com", ["x@example.com"], "any email address"),
        ({"maxItems": 1, "items": {"maximum": 5}}, [5], ["6"], "a list of up to 1 item (each: a number of at most 5"),
        ({"properties": {"n": {"maximum": 5}}}, {"n": 5}, {"n": "6"}, "an object with `n` (optional: a number of"),
        ({"required": ["n"]}, {"n": 5}, "n", "any object"),
        ({"anyOf": [{"maximum": 5}, {"maxLength": 1}]}, "a", "ab", "limit, or any text of up to 1 character"),
        ({"$ref": "#/$defs/n", "$defs": {"n": {"maximum": 5}}}, 5, None, '"type": "number"'),
        ({"type": ["integer", "null"], "maximum": 5}, None, "6", "limit, or null"),
        ({"not": {"pattern": "rm"}}, "ls", ["rm"], "perhaps anything"),
    ],
)
def test_a_keyword_implies_its_type_in_guards_and_input_fields(runner, guard, fits, misses, words):
    assert [issue.code for issue in issues(plan("start>a", a=send(misses, guards={"value": guard})))] == [
        "invalid_args"
    ]
    passed = runner.run(from_a_call("test.send", {"value": fits}, guard))
    assert words in prose(runner.cast.approver, passed.id)
    stopped = runner.run(from_a_call("test.send", {"value": misses}, guard), "node_failed")
    assert stopped.value("b")["error"]["code"] == "guard_failed"
    with refused("invalid_input"):
        runner.start(plan("start>a", fields={"n": guard}), n=misses)


@contextmanager
def as_in_format_1():
    """Plans are frozen as 0.1.0 froze them."""

    def frozen_then(plan_id, revision, document, provenance, tools, models, summaries, _):
        tools = {name: registry.catalog().tool(name).facts_in_format_1 or facts for name, facts in tools.items()}
        return Frozen(plan_id, revision, document, provenance, tools, models, summaries, format=1)

    with mock.patch.object(content, "Frozen", frozen_then), mock.patch.object(lifecycle, "findings", return_value=()):
        yield


def test_a_plan_of_format_1_is_shown_run_and_verified_by_the_rules_that_it_was_frozen_under(offer, runner, monkeypatch):
    offer()
    document = plan(
        "start>a>b>c>d:error>e",
        fields={"n": {"maximum": 5}},
        a=send(expr("start.n"), guards={"value": {"maximum": 5}}),
        b=call("test.charge", {"cents": expr("1000 / 2")}),
        c=call("db.purge", {"options": {"table": "a", "more": 1}}),
        d=send(expr("item"), for_each={"items": [1, 2, 3], "max_items": 2}),
    )
    with as_in_format_1():
        old = frozen(runner.cast, document)
    assert registry.catalog().tool("db.purge").facts_in_format_1.args_schema["$defs"]["Options"] == {
        "properties": {"table": {"type": "string"}, "dry_run": {"default": False, "type": "boolean"}},
        "required": ["table"],
        "title": "Options",
        "type": "object",
    }
    assert "`value`: perhaps anything, of any type" in prose(runner.cast.approver, old.pk)
    gate.approve(runner.cast.approver, old.pk, old.digest)
    with monkeypatch.context() as in_0_1_0:
        in_0_1_0.setattr(Evaluator, "_needs_integers", lambda *_: False)
        control.start(runner.cast.agent, old.pk, {"n": "text"})
        run = Started(runner, old.pk).ends()
    assert repr(run.events("node_entered", node="b")[0]["args"]) == "{'cents': 500.0}"
    assert (run.got("a"), run.value("c")) == (["text"], "[Options(table='a', dry_run=False)]")
    verified(exported(runner.cast, run.id))
