from company import database

from plangate import tool


@tool(name="payroll.stop", effect="destructive", replay_safe=True, says="Stop paying the salary of {login}")
def stop(login: str) -> None:
    """Take a person off the payroll."""
    with database() as company:
        if not company.execute("UPDATE salaries SET is_paid = 0 WHERE login = ?", [login]).rowcount:
            raise LookupError(f"Nobody on the payroll has the login {login}.")
