"""An in-process API client. An agent sends its token; a person sends the sign-in cookie and a CSRF token."""

import json

from django.test import Client

from plangate.accounts import tokens
from plangate.accounts.changes import Outside

CSRF_TOKEN = "c" * 32


class Api:
    def __init__(self, account=None):
        self.client, self.headers = Client(enforce_csrf_checks=True), {}
        if account and account.is_agent:
            self.headers["Authorization"] = f"Bearer {tokens.issue(Outside.COMMAND_LINE, account)}"
        elif account:
            self.client.force_login(account)
            self.client.cookies["csrftoken"] = self.headers["X-CSRFToken"] = CSRF_TOKEN

    def send(self, method, path, body=b""):
        """`body` goes as it is if it is bytes, and otherwise as JSON."""
        data = body if isinstance(body, bytes) else json.dumps(body)
        return self.client.generic(method, f"/api{path}", data, "application/json", headers=self.headers)

    def get(self, path, /, **query):
        return self.client.get(f"/api{path}", query, headers=self.headers)

    def post(self, path, /, **body):
        return self.send("POST", path, body)

    def put(self, path, /, **body):
        return self.send("PUT", path, body)


def ok(response, status=200):
    assert response.status_code == status, response.content[:600]
    return response.json()


def error(response, code, status=409):
    found = ok(response, status)["error"]
    assert found["code"] == code, found
    assert found["message"]
    assert found["fix"]
    return found
