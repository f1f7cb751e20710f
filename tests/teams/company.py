"""Rules and plans for the tools in company_tools.py."""

from tests.support.documents import call, plan

PAYROLL = '[[policy.rules]]\ntools = ["payroll.*"]\nauthors = ["hr"]\napprovers = ["finance"]\n'
LOCKS = '[[policy.rules]]\ntools = ["it.lock"]\napprovers = ["it"]\n'
LARGE_REFUNDS = '[[policy.rules]]\ntools = ["shop.refund"]\napprovers = ["finance"]\nabove = 1000\n'
RULES = PAYROLL + LOCKS + LARGE_REFUNDS

STOP, LOCK = call("payroll.stop", {"person": "e-17"}), call("it.lock", {"person": "e-17"})
STOPS = plan("start>stop", stop=STOP)
OFFBOARDING = plan("start>stop>lock", stop=STOP, lock=LOCK)


def refunds(*dollars, **fields):
    """One refund after another."""
    nodes = {f"r{n}": call("shop.refund", {"cents": round(each * 100)}, **fields) for n, each in enumerate(dollars)}
    return plan(">".join(["start", *nodes]), **nodes)
