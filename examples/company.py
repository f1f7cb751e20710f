"""The made-up company that the example tools work on: one SQLite file, which is filled at its first use."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

_SAMPLE = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS orders AS
    SELECT 1042 AS id, 'buyer@example.com' AS email, 'kettle' AS item, 4900 AS cents, 'paid' AS status;
CREATE TABLE IF NOT EXISTS refunds (key TEXT PRIMARY KEY, order_id INTEGER, cents INTEGER);
CREATE TABLE IF NOT EXISTS outbox (recipient TEXT, subject TEXT, body TEXT);
CREATE TABLE IF NOT EXISTS customers AS
    SELECT 1 AS id, 'Buyer@Example.com ' AS email UNION SELECT 2, 'other@example.com';
CREATE TABLE IF NOT EXISTS staff AS
    SELECT 'leaver' AS login, 'manager@example.com' AS manager, 1 AS can_sign_in;
CREATE TABLE IF NOT EXISTS repository_access AS
    SELECT 'leaver' AS login, 'website' AS repository UNION SELECT 'leaver', 'billing';
CREATE TABLE IF NOT EXISTS salaries AS SELECT 'leaver' AS login, 1 AS is_paid;
CREATE TABLE IF NOT EXISTS documents AS SELECT 'Roadmap' AS title, 'leaver' AS owner;
CREATE TABLE IF NOT EXISTS recalled_orders AS
    WITH RECURSIVE ids(id) AS (SELECT 2001 UNION SELECT id + 1 FROM ids WHERE id < 2040)
    SELECT id, 'buyer' || id || '@example.com' AS email, 3900 AS cents, id IN (2007, 2019, 2033) AS card_has_expired
    FROM ids;
CREATE TABLE IF NOT EXISTS traffic (version TEXT, percent INTEGER);
CREATE TABLE IF NOT EXISTS health AS SELECT '2.4' AS version, 1 AS healthy;
CREATE TABLE IF NOT EXISTS invoices AS
    WITH RECURSIVE ids(id) AS (SELECT 1 UNION SELECT id + 1 FROM ids WHERE id < 5)
    SELECT id, 'Supplier ' || id AS supplier, id * 12000 AS cents, id = 3 AS account_is_blocked FROM ids;
CREATE TABLE IF NOT EXISTS transfers (invoice_id INTEGER, cents INTEGER);
COMMIT;
"""


@contextmanager
def database() -> Iterator[sqlite3.Connection]:
    """Commits at the end of the block, unless it raises."""
    with closing(sqlite3.connect(os.environ.get("EXAMPLE_DATABASE", "company.sqlite3"))) as connection:
        connection.row_factory = sqlite3.Row
        connection.executescript(_SAMPLE)
        with connection:
            yield connection
