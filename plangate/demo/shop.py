"""The demo's tools. Orders and stock are in `shop/shop.sqlite3`, and messages become files in `shop/outbox`."""

import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from plangate import CallContext, tool
from plangate.common.environment import home

_SEED_SQL = """
CREATE TABLE stock (sku TEXT PRIMARY KEY, quantity INTEGER);
CREATE TABLE orders (id INTEGER PRIMARY KEY, email TEXT, item TEXT, sku TEXT, cents INTEGER, status TEXT);
CREATE TABLE refunds (key TEXT PRIMARY KEY, order_id INTEGER, cents INTEGER);
INSERT INTO stock VALUES ('KETTLE-STEEL', 14), ('MUG-BLUE', 40), ('TEAPOT-IRON', 0), ('SCALE-DIGITAL', 9),
    ('ESPRESSO-PRO', 2);
INSERT INTO orders VALUES
    (1034, 'customer-34@example.com', 'Espresso machine', 'ESPRESSO-PRO', 48900, 'paid'),
    (1036, 'customer-36@example.com', 'Digital scale', 'SCALE-DIGITAL', 2400, 'unpaid'),
    (1037, 'customer-37@example.com', 'Steel kettle', 'KETTLE-STEEL', 4900, 'unpaid'),
    (1038, 'customer-38@example.com', 'Two blue mugs', 'MUG-BLUE', 2800, 'paid'),
    (1039, 'customer-39@example.com', 'Cast-iron teapot', 'TEAPOT-IRON', 6200, 'delayed'),
    (1040, 'customer-40@example.com', 'Cast-iron teapot', 'TEAPOT-IRON', 6200, 'delayed'),
    (1041, 'customer-41@example.com', 'Cast-iron teapot', 'TEAPOT-IRON', 6200, 'delayed'),
    (1042, 'customer-42@example.com', 'Steel kettle', 'KETTLE-STEEL', 4900, 'paid'),
    (1043, 'customer-43@example.com', 'Blue mug', 'MUG-BLUE', 1400, 'paid');
"""
_ORDERS = "SELECT *, (SELECT coalesce(sum(cents), 0) FROM refunds WHERE order_id = id) AS refunded_cents FROM orders"


def folder() -> Path:
    return home() / "shop"


def open_shop() -> None:
    (folder() / "outbox").mkdir(parents=True)
    with _database() as db:
        db.executescript(_SEED_SQL)


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(folder() / "shop.sqlite3")) as db, db:
        db.row_factory = sqlite3.Row
        db.execute("BEGIN IMMEDIATE")
        yield db


def _order(db: sqlite3.Connection, order_id: int) -> dict[str, Any]:
    if row := db.execute(f"{_ORDERS} WHERE id = ?", [order_id]).fetchone():
        return dict(row)
    raise LookupError(f"There is no order {order_id}.")


def _write_to_outbox(to: str, subject: str, text: str) -> dict[str, str]:
    name = f"{datetime.now(UTC):%H%M%S}-{uuid.uuid4().hex[:8]}.txt"
    (folder() / "outbox" / name).write_text(f"To: {to}\nSubject: {subject}\n\n{text}\n", encoding="utf-8")
    return {"file": name}


@tool(name="shop.get_order", effect="read", gated=False, says="Look up order {order_id}")
def get_order(order_id: int) -> dict[str, Any]:
    """Look up an order: its id, email, item, sku, cents, refunded_cents and status."""
    with _database() as db:
        return _order(db, order_id)


@tool(name="shop.list_orders", effect="read", gated=False, says="List the {status} orders")
def list_orders(status: Literal["unpaid", "paid", "delayed", "cancelled"]) -> list[dict[str, Any]]:
    """List the orders that have a status."""
    with _database() as db:
        return [dict(row) for row in db.execute(f"{_ORDERS} WHERE status = ?", [status])]


@tool(
    name="shop.refund",
    effect="write",
    replay_safe=True,
    says="Refund ${cents / 100:,.2f} on order {order_id}",
    amount="cents / 100",
    unit="USD",
)
def refund(ctx: CallContext, order_id: int, cents: int) -> dict[str, int]:
    """Send money back to the customer's card."""
    with _database() as db:
        # The key is what makes this replay-safe: another attempt of the same call adds no row.
        db.execute("INSERT OR IGNORE INTO refunds VALUES (?, ?, ?)", [ctx.idempotency_key, order_id, cents])
        order = _order(db, order_id)
        if cents < 1 or order["refunded_cents"] > order["cents"]:
            raise ValueError(f"Order {order_id} can't be refunded {cents} cents.")
        return {"order_id": order_id, "cents": cents}


@tool(name="shop.restock", effect="write", says="Put {quantity} of {sku} back on the shelf")
def restock(sku: str, quantity: int) -> dict[str, Any]:
    """Put returned goods back on the shelf."""
    with _database() as db:
        if not db.execute("UPDATE stock SET quantity = quantity + ? WHERE sku = ?", [quantity, sku]).rowcount:
            known = ", ".join(row["sku"] for row in db.execute("SELECT sku FROM stock ORDER BY sku"))
            raise LookupError(f"The shop has no SKU {sku}. It has {known}.")
        return dict(db.execute("SELECT * FROM stock WHERE sku = ?", [sku]).fetchone())


@tool(name="shop.cancel_order", effect="destructive", says="Cancel order {order_id}")
def cancel_order(order_id: int) -> dict[str, Any]:
    """Cancel an order for good."""
    with _database() as db:
        db.execute("UPDATE orders SET status = 'cancelled' WHERE id = ?", [order_id])
        return _order(db, order_id)


@tool(name="mail.send", effect="write", says='Email {to}: "{subject}"')
def send_mail(to: str, subject: str, text: str) -> dict[str, str]:
    """Email a customer."""
    return _write_to_outbox(to, subject, text)


@tool(name="team.notify", effect="write", says="Post in the support team's channel")
def notify(text: str) -> dict[str, str]:
    """Post in the support team's channel."""
    return _write_to_outbox("#support", "From Plangate", text)
