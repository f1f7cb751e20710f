"""The examples on the plan language's pages, through the real command."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from plangate.common.jsontext import same
from plangate.common.schemas import Schema
from plangate.plans.core.expressions.functions import FUNCTIONS
from plangate.plans.core.reading import read_document
from tests.language.helpers import evaluate
from tests.language.test_check_a_plan import ONE_CAUSE

DOCS = Path(__file__).parents[2] / "docs"
EXPRESSIONS = (DOCS / "expressions.md").read_text()


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


@pytest.fixture
def plangate(tmp_path):
    def run(*words, plan=""):
        (tmp_path / "plan.yaml").write_text(plan)
        settings = os.environ | {"PLANGATE_HOME": str(tmp_path), "PLANGATE_TOOLS": "plangate.demo.shop"}
        command = [Path(sys.executable).with_name("plangate"), *words]
        done = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True)
        return done.returncode, done.stdout

    return run


def test_the_first_plan_has_no_issues(plangate):
    assert plangate("check", "plan.yaml", plan=example("plans.md", "yaml")) == (0, "plan.yaml: no issues.\n")


def test_check_prints_what_the_page_shows(plangate):
    command, _, output = example("checks.md", "console").partition("\n")
    assert plangate(*command.split()[2:], plan=example("checks.md", "yaml")) == (1, output)


@pytest.mark.parametrize(
    ("plan", "status", "found"),
    [
        ('title: "\\e[2J"\nnodes: {start: {kind: entry}}', 0, ("hidden_characters", 1, 1)),
        ("nodes: {start: {kind: entry}}\nedges:\n  - {from: start, to: gone}", 1, ("dangling_edge", 3, 5)),
        ("nodes: {}\nnodes: {}", 1, ("invalid_document", 2, 1)),
    ],
)
def test_check_gives_json_with_lines(plangate, plan, status, found):
    code, output = plangate("check", "plan.yaml", "--json", plan=plan)
    (issue,) = json.loads(output)["issues"]
    assert (code, (issue["code"], issue["line"], issue["column"])) == (status, found)


def test_check_refuses_a_fact_that_would_stop_start_up(plangate, tmp_path):
    for says, status in (("Pay {cents}", 0), ("Pay {cents", 2)):
        (tmp_path / "plangate.toml").write_text(f'[mcp.box]\ncommand = ["false"]\ntools.pay.says = "{says}"')
        assert plangate("check", "plan.yaml", plan="nodes: {start: {kind: entry}}")[0] == status


def test_the_published_schema_is_current(plangate):
    published = (DOCS / "plan.schema.json").read_text()
    assert plangate("schema") == (0, published), "Run: plangate schema > docs/plan.schema.json"
    schema, text = Schema(json.loads(published)), example("plans.md", "yaml")
    assert schema.problem(read_document(text).value) is None
    for right, wrong in [("guards:", "guard:"), ("handle: error", "handle: fail"), ("  alert:", "  Alert:")]:
        assert schema.problem(read_document(text.replace(right, wrong)).value)


@pytest.mark.parametrize(
    ("fields", "fits"), [({"seconds": 1}, True), ({}, False), ({"seconds": 1, "until": ""}, False)]
)
def test_the_published_schema_gives_a_wait_one_end(fields, fits):
    schema = Schema(json.loads((DOCS / "plan.schema.json").read_text()))
    assert (schema.problem({"nodes": {"w": {"kind": "wait", **fields}}}) is None) == fits


def test_each_expression_gives_what_the_page_says():
    rows = re.findall(r"^\| `(.+)` \| `(.+)` \|$", EXPRESSIONS, re.MULTILINE)
    assert len(rows) == EXPRESSIONS.count("\n| `")
    for text, result in rows:
        assert same(evaluate(text, **json.loads(example("expressions.md", "json"))), json.loads(result)), text


def test_every_function_and_code_is_in_the_manual():
    assert [name for name in FUNCTIONS if f"{name}(" not in EXPRESSIONS] == []
    assert [code for code, *_ in ONE_CAUSE if f"`{code}`" not in (DOCS / "checks.md").read_text()] == []
