"""The polls of open run pages wait in turn, without a thread, and other requests pass them."""

import asyncio

import httpx
import pytest
from django.http import HttpResponse

from plangate.site import asgi

pytestmark = pytest.mark.one_database


async def _browse(application, begun, polls_may_end):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(application), base_url="http://testserver") as client:
        browsers = ["eager"] * 20 + [f"browser{number}" for number in range(20)]
        polls = asyncio.gather(*(client.get("/plans/p/run/?seen=1", headers={"Cookie": each}) for each in browsers))
        await asyncio.sleep(0)
        await client.get("/runs/", headers={"Cookie": "eager"})
        meanwhile = begun.copy()
        polls_may_end.set()
        return meanwhile, await polls


def test_polls_take_few_threads_and_one_browser_only_one_turn(monkeypatch):
    application, begun, polls_may_end = asgi.Application(None), [], asyncio.Event()

    async def in_thread(function, scope, body):
        if scope["query_string"]:
            begun.append(dict(scope["headers"])[b"cookie"])
            await polls_may_end.wait()
        return HttpResponse()

    monkeypatch.setattr(application._django, "in_thread", in_thread)
    meanwhile, answers = asyncio.run(_browse(application, begun, polls_may_end))
    assert meanwhile == [b"eager", b"browser0"]
    assert [answer.status_code for answer in answers] == [200] * 40
