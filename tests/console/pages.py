"""Reading a page without a browser."""

import html
import re

from tests.support.documents import branch, call, expr, plan, send

AMOUNT = {"type": "integer", "minimum": 1, "maximum": 5000}


def refund(cents=100, **extra):
    nodes = {"due": branch("order.value == null"), "pay": call("test.charge", {"cents": cents}), "alert": send("no")}
    return plan("start>order>due:match>pay:error>alert", **{"title": "Refund an order"} | nodes | extra)


def asks_for(schema=AMOUNT):
    pay = call("test.charge", {"cents": expr("start.cents")}, guards={"cents": schema})
    return plan("start>pay", fields={"cents": schema}, pay=pay)


def words(response, status=200):
    """The page's text, with its white space evened out."""
    assert response.status_code == status, response.content[:3000]
    spaced = re.sub(r"</(?:div|p|li|dt|dd|h\d|td|th|button)>", " ", response.text)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", spaced)).split())


def hidden_field(response, name):
    return html.unescape(re.search(rf'name="{name}" value="([^"]*)"', response.text)[1])


def addresses(response):
    """Where the page's links, forms, buttons and live parts lead."""
    found = re.findall(r'(?:href|action|hx-get|hx-post)="(/[^"#]*)', response.text)
    return {html.unescape(address) for address in found if not address.startswith("/static/")}
