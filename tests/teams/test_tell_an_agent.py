"""An agent learns its own catalog, and whose votes its plan needs, over MCP and from the command line."""

import json

import pytest

from tests.agents.agent import over_http
from tests.support.documents import erase, plan

RULE = '[[policy.rules]]\ntools = ["test.erase"]\nauthors = ["hr"]\napprovers = ["finance"]'
ERASES = plan("start>a", a=erase())


@pytest.mark.one_database
def test_an_agent_sees_only_its_tools_and_is_told_whose_votes_it_needs(install):
    team = install()
    team.configure(RULE)
    added = team.command("agent", "add", "hr-bot", "--owner=author", "--group=hr")
    team.credentials = team.credentials | {"hr-bot": added.stdout.split()[-1]}
    team.web()

    with over_http(team, "agent") as outsider, over_http(team, "hr-bot") as member:
        assert ["test.erase" in str(each("list_tools")) for each in (outsider, member)] == [False, True]
        assert outsider("submit_plan", document=ERASES)["issues"][0]["code"] == "tool_not_allowed"
        waiting = member("freeze_plan", plan_id=member("submit_plan", document=ERASES)["id"])
    assert (waiting["needs"], waiting["issues"][0]["code"]) == ("1 approval from finance", "no_approver")

    said = team.command("submit", "-", stdin=json.dumps(ERASES), PLANGATE_TOKEN=team.token("hr-bot"))
    assert "It needs 1 approval from finance." in said.stdout + said.stderr
