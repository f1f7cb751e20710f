"""The tools of a company with several teams."""

from plangate import tool

prices = {}


@tool(name="payroll.stop", effect="destructive")
def stop_pay(person: str) -> None:
    """Stops someone's salary."""


@tool(name="it.lock", effect="write")
def lock_account(person: str) -> None:
    """Locks someone's account."""


@tool(name="shop.refund", effect="write", amount="cents / 100", unit="USD")
def refund(cents: int) -> None:
    """Pays money back."""


@tool(name="shop.credit", effect="write", amount="cents / 100", unit="USD")
def credit(cents: int) -> None:
    """Gives store credit."""


@tool(name="shop.reward", effect="write", amount="points", unit="points")
def reward(points: int) -> None:
    """Gives loyalty points."""


@tool(name="shop.price", effect="read", gated=False)
def price(order: int) -> int:
    """What an order cost, in cents."""
    return prices[order]
