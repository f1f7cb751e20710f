import pytest
from django.test import Client


@pytest.fixture
def visitor(db):
    """A client with no browser and no JavaScript, signed in as the given account."""

    def signed_in(account, **options):
        client = Client(**options)
        client.force_login(account)
        return client

    return signed_in


@pytest.fixture
def tab(server, new_page):
    """A browser tab of one of the cast, at a path of the shared server."""

    def opened(name, path, **options):
        page = new_page(base_url=server.url, **options)
        page.context.add_cookies([{"name": "sessionid", "value": server.credentials[name], "url": server.url}])
        page.goto(path)
        return page

    return opened
