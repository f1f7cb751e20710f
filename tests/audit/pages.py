import html
import re

from django.test import Client


def browser(account, **cookies):
    client = Client()
    client.force_login(account)
    client.cookies.load(cookies)
    return client


def words(response, status=200):
    """What a reader sees."""
    assert response.status_code == status, response.content[:2000]
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", response.content.decode())).split())


def address(response, pattern, attribute="href"):
    found = re.findall(f'{attribute}="([^"]*{pattern}[^"]*)"', response.content.decode())
    return html.unescape(found[0]) if found else None


def poll(client, response):
    """Does what the page's live part would do next."""
    return client.get(address(response, r"/run/(?!graph)", "hx-get"), headers={"HX-Request": "true"})
