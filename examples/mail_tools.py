from company import database

from plangate import tool


@tool(name="mail.send", effect="write", says='Email {to}: "{subject}"')
def send(to: str, subject: str, body: str) -> None:
    """Send an email. It is not replay-safe: a second call sends a second email."""
    with database() as company:
        company.execute("INSERT INTO outbox VALUES (?, ?, ?)", [to, subject, body])
