"""`plangate user` and `plangate agent`. They work on the database directly, so they can make the first admin."""

import os
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from plangate.common.errors import Refusal

if TYPE_CHECKING:
    from plangate.accounts.changes import Outside
    from plangate.accounts.models import Account

user = typer.Typer(help="Add and manage people.", no_args_is_help=True)
agent = typer.Typer(help="Add agents, and manage their tokens.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", show_default=False)]
Roles = Annotated[list[str], typer.Option("--role", help="author, approver, auditor or admin. Repeat it for several.")]
Groups = Annotated[list[str] | None, typer.Option("--group", help="A group that it is in. Repeat it for several.")]
FromStdin = Annotated[bool, typer.Option("--password-stdin", help="Read the password from standard input.")]


def register(app: typer.Typer) -> None:
    app.add_typer(user, name="user")
    app.add_typer(agent, name="agent")


def _open_install() -> "Outside":
    """Loads Django and migrates, and returns the name under which these commands' changes are logged."""
    from plangate.site.startup import set_up

    set_up()
    from plangate.accounts.changes import Outside

    return Outside.COMMAND_LINE


def _password(from_stdin: bool) -> str:
    if from_stdin:
        return os.fsdecode(sys.stdin.buffer.readline()).rstrip("\r\n")
    if not sys.stdin.isatty():
        raise Refusal("invalid_request", "There is no terminal to ask for a password.", "Use --password-stdin.")
    return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True))


def _roles_and_groups(account: "Account") -> str:
    """Such as `author, approver in finance`."""
    groups = f" in {', '.join(account.group_names)}" if account.groups else ""
    return f"{', '.join(account.roles)}{groups}"


@user.command("add")
def add_person(
    name: Name,
    roles: Roles,
    groups: Groups = None,
    password_stdin: FromStdin = False,
    email: Annotated[str, typer.Option(help="The address by which single sign-on finds this person.")] = "",
    no_password: Annotated[bool, typer.Option("--no-password", help="Allow single sign-on only.")] = False,
) -> None:
    """Add a person."""
    by = _open_install()
    from plangate.accounts import services

    password = None if no_password else _password(password_stdin)
    person = services.add_person(by, name, roles, password, email, groups or ())
    print(f"Added {person.username} as {_roles_and_groups(person)}.")


@user.command("list")
def list_accounts() -> None:
    """Show every person and agent."""
    _open_install()
    from plangate.accounts.models import Account

    for account in Account.objects.select_related("owner").order_by("username"):
        owned = f"  (an agent of {account.owner.username})" if account.owner else ""
        stopped = "  stopped with its owner" if account.is_active else "  deactivated"
        print(f"{account.username:24} {_roles_and_groups(account)}{owned}{stopped if account.is_stopped else ''}")


@user.command("password")
def set_password(name: Name, password_stdin: FromStdin = False) -> None:
    """Set a person's password, sign them out everywhere, and lift a lock-out."""
    by = _open_install()
    from plangate.accounts import services

    services.set_password(by, services.named(name), _password(password_stdin))
    print(f"Set the password of {name}.")


@user.command("remove-2fa")
def remove_second_factors(name: Name) -> None:
    """Let a person who lost their second factor sign in with a password alone."""
    by = _open_install()
    from plangate.accounts import services

    services.remove_second_factors(by, services.named(name))
    print(f"Removed the second factors of {name}.")


@user.command()
def invite(name: Name) -> None:
    """Make a link with which a person ties their single sign-on to their account. It is the last line printed."""
    by = _open_install()
    from plangate.accounts import invitations, services
    from plangate.accounts.single_sign_on import required_provider
    from plangate.client.connection import DEFAULT_URL
    from plangate.common.environment import environment

    required_provider()
    path = invitations.invite(by, services.named(name))
    print(f"Whoever opens this within {invitations.LIFETIME.days} days becomes {name}, so send it only to them:")
    print(f"{environment().public_url or DEFAULT_URL}{path}")


@user.command()
def unlink(name: Name) -> None:
    """Untie a person's single sign-on and sign them out, or withdraw their invitation."""
    by = _open_install()
    from plangate.accounts import services

    services.unlink(by, services.named(name))
    print(f"{name} now has no linked identity and no invitation.")


@user.command("roles")
def set_roles(name: Name, roles: Roles) -> None:
    """Replace the roles of a person or an agent."""
    by = _open_install()
    from plangate.accounts import services

    account = services.named(name)
    services.set_roles(by, account, roles)
    print(f"{name} is now {', '.join(account.roles)}.")


@user.command("groups")
def set_groups(
    name: Name,
    groups: Groups = None,
    none: Annotated[bool, typer.Option("--none", help="Take it out of all of them.")] = False,
) -> None:
    """Replace the groups of a person or an agent. Those from the sign-in provider stay."""
    if bool(groups) == none:
        raise Refusal("invalid_request", "Give either --group or --none.", "`plangate user list` shows the groups.")
    by = _open_install()
    from plangate.accounts import services

    account = services.named(name)
    services.set_groups(by, account, groups or ())
    print(f"{name} is now {_roles_and_groups(account)}.")


@user.command()
def deactivate(name: Name) -> None:
    """Shut out an agent, or a person and their agents."""
    by = _open_install()
    from plangate.accounts import services

    services.deactivate(by, services.named(name))
    print(f"Deactivated {name}.")


@user.command()
def reactivate(name: Name) -> None:
    """Let a deactivated person or agent back in."""
    by = _open_install()
    from plangate.accounts import services

    services.reactivate(by, services.named(name))
    print(f"Reactivated {name}.")


@agent.command("add")
def add_agent(
    name: Name,
    owner: Annotated[str, typer.Option(metavar="PERSON", help="Who answers for it, and so can't approve its plans.")],
    roles: Annotated[list[str] | None, typer.Option("--role", help="author (the default) or auditor.")] = None,
    groups: Groups = None,
) -> None:
    """Add an agent. Its token is the last line printed."""
    by = _open_install()
    from plangate.accounts import services

    added, token = services.add_agent(by, name, services.named(owner), roles or ["author"], groups or ())
    print(f"Added {name} as {_roles_and_groups(added)}, owned by {owner}. Its token is shown only now:\n{token}")


@agent.command("token")
def issue_token(name: Name) -> None:
    """Give an agent one more token, which is the last line printed."""
    by = _open_install()
    from plangate.accounts import services, tokens

    token = tokens.issue(by, services.named(name))
    print(f"This token of {name} is shown only now:\n{token}")


@agent.command("revoke")
def revoke_tokens(name: Name) -> None:
    """Revoke every token of an agent."""
    by = _open_install()
    from plangate.accounts import services, tokens

    live = list(services.named(name).tokens.filter(revoked_at=None))
    for token in live:
        tokens.revoke(by, token)
    print(f"Tokens of {name} revoked: {len(live)}.")
