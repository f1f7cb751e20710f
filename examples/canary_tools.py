from company import database

from plangate import tool


@tool(name="deploy.set_traffic", effect="write", says="Send {percent}% of the traffic to version {version}")
def set_traffic(version: str, percent: int) -> None:
    """Send a share of all requests to this version."""
    with database() as company:
        company.execute("INSERT INTO traffic VALUES (?, ?)", [version, percent])


@tool(name="deploy.health", effect="read")
def health(version: str) -> dict:
    """Give whether this version is `healthy`."""
    with database() as company:
        row = company.execute("SELECT 1 FROM health WHERE version = ? AND healthy", [version]).fetchone()
    return {"healthy": row is not None}
