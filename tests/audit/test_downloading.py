"""In a real browser, which decides what is saved."""

import json

from playwright.sync_api import expect

from tests.support.browser import accessibility_faults, sign_in
from tests.support.documents import call, plan, send
from tests.support.seed import PASSWORD


def test_an_export_uses_what_is_typed_and_an_ended_session_saves_nothing(server, new_page):
    run = server.start(plan("start>file>mail", file=call("test.make_file", {"text": "minutes"}), mail=send()))
    run.ends()
    page = sign_in(new_page(base_url=server.url), "auditor", PASSWORD)
    page.goto("/runs/?tool=send")
    page.get_by_label("Tool").fill("MAKE_F")
    with page.expect_download() as export:
        page.get_by_role("button", name="JSON Lines").click()
    assert {json.loads(line)["tool"] for line in export.value.path().read_text().splitlines()} == {"test.make_file"}

    saved, session = [], page.context.cookies()
    page.on("download", lambda download: saved.append(download.suggested_filename))
    for path, name in [
        ("/runs/", "CSV"),
        (f"/plans/{run.id}/", "Export evidence"),
        (f"/plans/{run.id}/run/", "Export evidence"),
        (f"/plans/{run.id}/run/frames/2/", "Download note.txt"),
    ]:
        page.context.add_cookies(session)
        page.goto(path)
        page.context.clear_cookies(name="sessionid")
        page.get_by_text(name, exact=True).click()
        expect(page.get_by_role("heading", name="Nothing was downloaded")).to_be_visible()
    assert (saved, accessibility_faults(page)) == ([], [])

    sign_in(page.context.new_page(), "auditor", PASSWORD)
    with page.expect_download() as file:
        page.get_by_role("link", name="Download the file").click()
    assert file.value.path().read_text() == "minutes"
