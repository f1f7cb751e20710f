"""A pytest plugin: Playwright on the system's Chromium. A script error or a CSP violation fails the test."""

import re
import shutil
from contextlib import contextmanager

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE_MS = 30_000


@contextmanager
def launched():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        pytest.skip("Chromium is missing: apt install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture(scope="module")
def chromium():
    """Playwright's event loop counts as running in this thread until it stops, so it lasts for one module only.

    Until then Django would take the test for async code, and `asyncio.run` needs a thread of its own.
    """
    with pytest.MonkeyPatch.context() as patch, launched() as browser:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        expect.set_options(timeout=PATIENCE_MS)
        yield browser


@pytest.fixture
def new_page(chromium):
    """Opens a page with cookies of its own. It takes the options of Playwright's `new_context`, such as `base_url`."""
    contexts, faults = [], []

    def note(message):
        # A refusal's status is logged as an error too, and tests provoke those on purpose.
        if message.type == "error" and not re.search("(status of|Error Code) 4", message.text):
            faults.append(message.text)

    def open_page(**options):
        context = chromium.new_context(**options)
        context.set_default_timeout(PATIENCE_MS)
        context.on("console", note)
        context.on("weberror", lambda error: faults.append(str(error.error)))
        contexts.append(context)
        return context.new_page()

    yield open_page
    seen = list(faults)
    for context in contexts:
        context.close()
    assert not seen


def sign_in(page, name, password, url=""):
    page.goto(f"{url}/accounts/login/")
    page.locator("[name=login]").fill(name)
    page.locator("[name=password]").fill(password)
    page.get_by_role("button", name="Sign in", exact=True).click()
    page.wait_for_url(lambda address: "/accounts/login/" not in address)
    return page


def accessibility_faults(page):
    """What axe-core finds, of any severity, and whether the page scrolls sideways."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(Axe().axe_script)
    violations = page.evaluate("axe.run({resultTypes: ['violations']}).then(results => results.violations)")
    faults = [f"{found['id']}: {node['html'][:200]}" for found in violations for node in found["nodes"]]
    if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
        faults.append("the page is wider than the window")
    return faults
