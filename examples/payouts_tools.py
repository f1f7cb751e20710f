from company import database

from plangate import tool


@tool(name="bank.list_invoices", effect="read", gated=False)
def list_invoices() -> list[dict]:
    """Give the `id`, `supplier` and `cents` of each of this month's invoices."""
    with database() as company:
        return [dict(invoice) for invoice in company.execute("SELECT id, supplier, cents FROM invoices ORDER BY id")]


@tool(
    name="bank.pay",
    effect="write",
    says="Pay ${cents / 100:,.2f} for invoice {invoice_id}",
    amount="cents / 100",
    unit="USD",
)
def pay(invoice_id: int, cents: int) -> dict:
    """Transfer money to an invoice's supplier. It is not replay-safe: a second call pays again."""
    with database() as company:
        if company.execute("SELECT 1 FROM invoices WHERE id = ? AND account_is_blocked", [invoice_id]).fetchone():
            raise ValueError("The supplier's account is blocked.")
        return {"transfer": company.execute("INSERT INTO transfers VALUES (?, ?)", [invoice_id, cents]).lastrowid}
