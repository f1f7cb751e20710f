"""Reading a page without a browser."""

import html
import re

from plangate.console.plans.inputs import control_for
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


def form_on(response, action):
    """The hidden fields of the page's first form with this action, as a browser would send them."""
    forms = re.findall(r"<form.*?</form>", response.text, re.DOTALL)
    form = next(form for form in forms if f'name="do" value="{action}"' in form)
    hidden = re.findall(r'<input type="hidden" name="([^"]+)" value="([^"]*)"', form)
    return {name: html.unescape(value) for name, value in hidden} | {"do": action}


def press(client, plan, action, **fields):
    """Sends a form from the page of the plan as this object has it."""
    seen = {"seen": f"{plan.revision}-{plan.digest}", "log_length": plan.log_length}
    return client.post(plan.console_path, {"do": action} | seen | fields)


def typed(**fields):
    """What the input form sends for these fields."""
    return {control_for(name): text for name, text in fields.items()}


def addresses(response):
    """Where the page's links, forms, buttons and live parts lead."""
    found = re.findall(r'(?:href|action|hx-get|hx-post)="(/[^"#]*)', response.text)
    return {html.unescape(address) for address in found if not address.startswith("/static/")}
