import datetime
import decimal
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from plangate import Artifact
from plangate.catalog.core.facts import Facts
from plangate.catalog.entries import CallFailed
from plangate.catalog.registry import catalog
from plangate.common.errors import Refusal
from plangate.common.schemas import Schema

REFUND = """
    @tool(name="shop.refund", effect="write")
    def refund(ctx: CallContext, cents: int, note: str = "none") -> dict:
        '''Send money back.'''
        return {"cents": cents, "note": note, "key": ctx.idempotency_key}
    alias = refund
"""


def test_a_marked_function_is_a_tool_with_a_strict_schema(load, ctx):
    (tool,) = load(python=REFUND).tools()
    assert (tool.facts.effect, tool.facts.replay_safe, tool.description) == ("write", False, "Send money back.")
    schema = Schema(tool.facts.args_schema)
    assert schema.problem({"cents": 1}) is None
    assert all(schema.problem(args) for args in ({}, {"cents": "1"}, {"cents": 1, "more": 2}, {"cents": 1, "ctx": 1}))
    assert tool.invoke(ctx, {"cents": 2**70}) == {"cents": 2**70, "note": "none", "key": "key-1"}


def test_dates_enums_and_models_arrive_as_themselves(load, ctx):
    python = """
        import datetime, enum, pydantic
        class Size(enum.Enum):
            SMALL = "small"
        class Parcel(pydantic.BaseModel, strict=True):
            due: datetime.date
        @tool(name="post", effect="read")
        def post(size: Size, parcels: list[Parcel], schema: int = pydantic.Field(3, gt=0)):
            return size.name, parcels[0].due, schema
    """
    tool = load(python=python).tool("post")
    args = {"size": "small", "parcels": [{"due": "2030-01-02"}]}
    assert tool.invoke(ctx, args) == ("SMALL", datetime.date(2030, 1, 2), 3)
    assert Schema(tool.facts.args_schema).problem(args | {"schema": 0})


def test_a_handle_that_was_not_opened_never_reaches_the_function(load, ctx):
    python = """
        @tool(name="read", effect="read")
        def read(files: list[Artifact]):
            return files[0].read_text()
    """
    tool, file = load(python=python).tool("read"), Artifact.from_text("hello")
    assert Schema(tool.facts.args_schema).problem({"files": [file.handle]}) is None
    assert tool.invoke(ctx, {"files": [file]}) == "hello"
    with pytest.raises(CallFailed, match="files: no earlier node") as failure:
        tool.invoke(ctx, {"files": [file.handle]})
    assert failure.value.code == "invalid_args"


def test_async_tools_share_a_loop_that_outlives_an_exit(load, ctx):
    python = """
        import asyncio, sys
        both = asyncio.Barrier(2)
        @tool(name="meet", effect="read")
        async def meet(leave: bool = False):
            return sys.exit() if leave else await both.wait()
    """
    meet = load(python=python).tool("meet")
    with pytest.raises(SystemExit):
        meet.invoke(ctx, {"leave": True})
    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(meet.invoke, [ctx, ctx], [{}, {}])) == [0, 1]


def test_each_call_starts_with_the_modules_decimal_context_and_no_other_calls_variables(load, ctx):
    python = """
        import contextvars, decimal
        decimal.getcontext().rounding = decimal.ROUND_HALF_UP
        tenant = contextvars.ContextVar("tenant", default="nobody")
        @tool(name="price", effect="read")
        def price(exact: decimal.Decimal):
            yield from (str(exact.quantize(decimal.Decimal("0.01"))), tenant.get())
            decimal.getcontext().prec = 2
            tenant.set("acme")
    """
    with decimal.localcontext():
        price = load(python=python).tool("price")
    with ThreadPoolExecutor(1) as pool:
        prices = pool.map(lambda _: list(price.invoke(ctx, {"exact": "10.125"})), range(2))
    assert list(prices) == [["10.13", "nobody"]] * 2


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(("ending", "status"), [("sys.exit(7)", 7), ("sys.exit()", 0), ("return", 0), ("1 / 0", 1)])
def test_a_process_that_a_tool_forked_does_not_answer_the_call(load, ctx, ending, status):
    python = f"""
        import os, sys
        @tool(name="fork", effect="write")
        def fork():
            if not (pid := os.fork()):
                {ending}
            return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    """
    fork, pid = load(python=python).tool("fork"), os.getpid()
    try:
        assert fork.invoke(ctx, {}) == status
    finally:
        if os.getpid() != pid:
            os._exit(99)


def test_a_quoted_name_inside_a_hint_is_the_modules_own(load, ctx):
    python = """
        import pydantic
        @tool(name="file", effect="write")
        def file(records: list["Record"]):
            return records[0].number
        class Record(pydantic.BaseModel):
            number: int
    """
    assert load(python=python).tool("file").invoke(ctx, {"records": [{"number": 3}]}) == 3


def test_a_tool_that_another_decorator_hides_is_named_in_the_log(load, caplog):
    python = """
        import celery
        @celery.Celery(broker="memory://", set_as_current=False, fixups=[]).task(shared=False)
        @tool(name="shop.mail", effect="write")
        def mail(): ...
    """
    load(python=REFUND + python.replace("\n    ", "\n"))
    assert [name in caplog.text for name in ("`shop.mail` is not offered", "shop.refund")] == [True, False]


@pytest.mark.parametrize(
    ("python", "cause"),
    [
        ("import nowhere", r"No module named 'nowhere' \(.*tools_\w+.py, line 2\)"),
        ("def (", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("@tool(name='a', effect='read')\ndef a(): ...\n@tool(name='a', effect='read')\ndef b(): ...", "twice"),
        ("class C: ...\n@tool(name='a', effect='read')\ndef a(c: C): ...", "`a` .* give no schema"),
        ("@tool(name='a', effect='read')\ndef a(c: 'Gone'): ...", "give no schema: name 'Gone'"),
        ("@tool(name='a', effect='read')\ndef a(**rest): ...", r"`\*\*rest` can't be given by name"),
        ("@tool(name='a', effect='reed')\ndef a(): ...", "`effect` is one of"),
        ("@tool(name='a', effect='write', replay_safe='no')\ndef a(): ...", "True or False"),
    ],
)
def test_a_faulty_module_is_refused_with_the_cause(load, python, cause):
    with pytest.raises(Refusal, match=cause):
        load(python=python)


def test_a_tool_that_is_gone_or_different_is_named():
    now = catalog().facts().tools["test.charge"]

    def changed(**then):
        frozen = msgspec.structs.replace(now, **then)
        return catalog().changed(Facts({frozen.name: frozen}))

    assert changed() is None
    assert changed(version="0").endswith("since the freeze: its version was '0' and is '1'.")
    assert "argument schema is different" in changed(args_schema=now.args_schema | {"additionalProperties": 0})
    assert changed(name="test.old") == "The tool `test.old` is no longer in the catalog."


def test_the_catalog_loads_without_the_tools_modules_django_mcp_or_httpx(tmp_path):
    script = "import sys, plangate.catalog.registry as r; print(*r.catalog().facts().tools, *sys.modules)"
    env = os.environ | {"PLANGATE_HOME": str(tmp_path)}
    loaded = subprocess.check_output([sys.executable, "-c", script], env=env, text=True).split()
    assert "test.send" in loaded
    assert not {"tests.support.tools", "django", "mcp", "httpx2"} & set(loaded)
