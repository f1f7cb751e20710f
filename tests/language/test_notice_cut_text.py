"""An unquoted ` #` starts a comment, which silently shortens "order #1042"."""

import json

import pytest

from plangate.plans.core.reading import read_document
from tests.agents.agent import over_http
from tests.support.install import ok

PLAN = """\
title: Thank the customer  # a comment
nodes:
  start: {kind: entry}
  mail:
    kind: call
    tool: test.send
    args:
      value: Thanks for order #1042, Zoë
edges: [{from: start, to: mail}]
"""


@pytest.mark.parametrize(
    ("text", "lost"),
    [
        ("a: éé😀 order #1042 is late\r\n", "`#1042 is late` is read as a comment, so `a` ends"),
        ("a: order # 1042", "`# 1042`"),
        ("a:\n  - x\n  - b: #general", "On line 3, `#general` is read as a comment, so `a[1].b` ends"),
        ("a: one\n  two #3", "On line 2, `#3`"),
        ("a: [flat 12\t#4\n]", "`#4`"),
    ],
)
def test_a_number_sign_that_cuts_a_value_gets_an_advisory(text, lost):
    (issue,) = read_document(text).issues
    assert (issue.code, issue.severity) == ("cut_text", "advisory")
    assert lost in issue.message


@pytest.mark.parametrize(
    "text",
    [
        "a: b # why",
        "a: 5  # 5 at most",
        "a: 'order #1' #2",
        "a: order#1",
        "a: b\n#c: d",
        "a: |\n  order #1\n",
        '{"a": "b #1"}',
    ],
)
def test_a_comment_or_a_quoted_sign_gets_none(text):
    assert read_document(text).issues == []


def test_every_interface_that_takes_the_text_gives_it(server, tmp_path):
    (file := tmp_path / "plan.yaml").write_text(PLAN)
    created = ok(server.client("agent").post("/api/plans", json={"document": PLAN}))
    with over_http(server) as agent:
        answers = [
            created,
            agent("submit_plan", document=PLAN),
            agent("edit_plan", plan_id=created["id"], document=PLAN),
        ]
    answers.append(checked := json.loads(server.command("check", file, "--json").stdout))
    answers.append(json.loads(server.command("submit", file, "--json", PLANGATE_TOKEN=server.token()).stdout))
    assert [[(issue["code"], issue["node"]) for issue in each["issues"]] for each in answers] == [
        [("cut_text", "mail")]
    ] * 5
    assert checked["issues"][0]["line"] == 8
    assert "#1042, Zoë" in server.client("author").post("/check/", data={"source": PLAN}).text
    saved = server.client("author").post("/new/", data={"source": PLAN, "do": "save"}, follow_redirects=True)
    assert "Saved. On line 8" in saved.text
