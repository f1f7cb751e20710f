from company import database

from plangate import CallContext, tool


@tool(name="recall.list_orders", effect="read", gated=False)
def list_orders() -> list[dict]:
    """Give the `id`, `email` and `cents` of each order of the recalled toaster."""
    with database() as company:
        return [dict(order) for order in company.execute("SELECT id, email, cents FROM recalled_orders ORDER BY id")]


@tool(
    name="recall.refund",
    effect="write",
    replay_safe=True,
    says="Refund ${cents / 100:,.2f} on order {order_id}",
    amount="cents / 100",
    unit="USD",
)
def refund(ctx: CallContext, order_id: int, cents: int) -> dict:
    """Send money back to the card that paid for a recalled order."""
    with database() as company:
        if company.execute("SELECT 1 FROM recalled_orders WHERE id = ? AND card_has_expired", [order_id]).fetchone():
            raise ValueError("The card has expired.")
        company.execute("INSERT OR IGNORE INTO refunds VALUES (?, ?, ?)", [ctx.idempotency_key, order_id, cents])
    return {"cents": cents}
