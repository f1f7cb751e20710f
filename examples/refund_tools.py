from company import database

from plangate import CallContext, tool


@tool(name="shop.get_order", effect="read", gated=False, says="Look up order {order_id}")
def get_order(order_id: int) -> dict:
    """Give an order's `email`, `item`, `cents` and `status`."""
    with database() as company:
        if order := company.execute("SELECT * FROM orders WHERE id = ?", [order_id]).fetchone():
            return dict(order)
    raise LookupError(f"There is no order {order_id}.")


@tool(
    name="shop.refund",
    effect="write",
    replay_safe=True,
    says="Refund ${cents / 100:,.2f} on order {order_id}",
    amount="cents / 100",
    unit="USD",
)
def refund(ctx: CallContext, order_id: int, cents: int) -> dict:
    """Send money back to the customer's card."""
    with database() as company:
        # The key is the same on every attempt, which is what makes a repeat after a crash harmless.
        company.execute("INSERT OR IGNORE INTO refunds VALUES (?, ?, ?)", [ctx.idempotency_key, order_id, cents])
        company.execute("UPDATE orders SET status = 'refunded' WHERE id = ?", [order_id])
    return {"cents": cents}
