"""The accounts of the `cast` fixture. As a program, this adds them to an install and prints their credentials."""

import json

PASSWORD = "a password for tests only"
PEOPLE = {
    "author": ["author"],
    "approver": ["approver"],
    "second_approver": ["approver"],
    "author_approver": ["author", "approver"],
    "auditor": ["auditor"],
    "admin": ["admin"],
}
AGENTS = {"agent": "admin", "owned_agent": "author_approver"}


def make_cast(password_hash=""):
    from plangate.accounts.models import Account

    create = Account.objects.create
    cast = {name: create(username=name, roles=[*roles], password=password_hash) for name, roles in PEOPLE.items()}
    return cast | {name: create(username=name, roles=["author"], owner=cast[owner]) for name, owner in AGENTS.items()}


def _credentials():
    from django.contrib.auth.hashers import make_password
    from django.test import Client

    from plangate.accounts import tokens
    from plangate.accounts.changes import Outside

    for name, account in make_cast(make_password(PASSWORD)).items():
        if account.is_agent:
            yield name, tokens.issue(Outside.COMMAND_LINE, account)
        else:
            browser = Client()
            browser.force_login(account)
            yield name, browser.cookies["sessionid"].value


if __name__ == "__main__":
    from plangate.site.startup import set_up

    set_up()
    print(json.dumps(dict(_credentials())))
