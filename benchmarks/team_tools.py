"""A tool for each of fifty teams, and a rule for each tool."""

from plangate import tool

TEAMS = [f"team{number:02}" for number in range(50)]


def _payment_tool(team):
    @tool(name=f"{team}.pay", effect="write", amount="dollars", unit="USD")
    def pay(dollars: int) -> None:
        """Does nothing."""

    return pay


globals().update({team: _payment_tool(team) for team in TEAMS})


def approvals_of(team):
    return 1 + TEAMS.index(team) % 2


RULES = "".join(
    f'[[policy.rules]]\ntools = ["{team}.*"]\napprovers = ["{team}"]\napprovals = {approvals_of(team)}\nabove = 100\n'
    for team in TEAMS
)
