from company import database

from plangate import tool


@tool(name="directory.block", effect="write", replay_safe=True, says="Stop {login} from signing in")
def block(login: str) -> dict:
    """Stop a person from signing in, and give their `manager`."""
    with database() as company:
        if row := company.execute("UPDATE staff SET can_sign_in = 0 WHERE login = ? RETURNING *", [login]).fetchone():
            return {"manager": row["manager"]}
    raise LookupError(f"Nobody has the login {login}.")


@tool(name="code.repositories", effect="read", gated=False, says="List the repositories of {login}")
def repositories(login: str) -> list[str]:
    """Give the repositories that a person can use."""
    with database() as company:
        rows = company.execute("SELECT repository FROM repository_access WHERE login = ? ORDER BY 1", [login])
        return [repository for (repository,) in rows]


@tool(name="code.revoke", effect="destructive", replay_safe=True, says="Take {repository} away from {login}")
def revoke(login: str, repository: str) -> str:
    """Take away a person's access to one repository."""
    with database() as company:
        company.execute("DELETE FROM repository_access WHERE login = ? AND repository = ?", [login, repository])
    return repository


@tool(name="drive.transfer", effect="write", says="Give all documents of {login} to {to}")
def transfer(login: str, to: str) -> dict:
    """Give all of a person's documents to someone else, and say how many `documents` there were."""
    with database() as company:
        return {"documents": company.execute("UPDATE documents SET owner = ? WHERE owner = ?", [to, login]).rowcount}
