from company import database

from plangate import tool


@tool(name="db.back_up_customers", effect="write", replay_safe=True, says="Back up the customers table")
def back_up_customers() -> dict:
    """Copy the customers table, and give its number of `rows`."""
    with database() as company:
        company.execute("DROP TABLE IF EXISTS customers_backup")
        company.execute("CREATE TABLE customers_backup AS SELECT * FROM customers")
        return dict(company.execute("SELECT count(*) AS rows FROM customers_backup").fetchone())


@tool(name="db.execute", effect="destructive", says="Run the SQL statement {sql}")
def execute(sql: str) -> dict:
    """Run one SQL statement, and give the number of `rows` that it changed."""
    with database() as company:
        return {"rows": company.execute(sql).rowcount}


@tool(name="db.count_customers", effect="read", gated=False, says="Count the customers")
def count_customers() -> dict:
    """Give the number of `rows`, and of different `emails`."""
    with database() as company:
        return dict(
            company.execute("SELECT count(*) AS rows, count(DISTINCT email) AS emails FROM customers").fetchone()
        )


@tool(
    name="db.restore_customers",
    effect="destructive",
    replay_safe=True,
    says="Restore the customers table from its backup",
)
def restore_customers() -> None:
    """Put the copy's rows back into the customers table."""
    with database() as company:
        company.execute("DELETE FROM customers")
        company.execute("INSERT INTO customers SELECT * FROM customers_backup")
