"""What tools return and raise. A call that returned is never failed because its result is awkward."""

import dataclasses
import datetime
import decimal
import enum
import uuid

import httpx
import pydantic
import pytest
import requests

from plangate import Artifact
from plangate.catalog.entries import NothingSent
from plangate.runs.artifacts.storage import ARTIFACT_STORE
from plangate.runs.executor.results import ResultWriter
from tests.support.documents import look, plan, send


@dataclasses.dataclass
class Receipt:
    total: decimal.Decimal


class Customer(pydantic.BaseModel):
    since: datetime.date


class Colour(enum.Enum):
    RED = "red"


class Opaque:
    def __repr__(self):
        return "<a connection>"


def written(value, mask=lambda text: text):
    return ResultWriter(mask).payload(value).load(ARTIFACT_STORE)


@pytest.mark.parametrize(
    ("returned", "stored"),
    [
        ("a\x00b", "a\x00b"),
        ("caf\udce9", "caf\\udce9"),
        ([float("nan"), float("inf"), -float("inf")], ["NaN", "Infinity", "-Infinity"]),
        (datetime.date(2030, 1, 2), "2030-01-02"),
        (datetime.datetime(2030, 1, 2, 3, tzinfo=datetime.UTC), "2030-01-02T03:00:00Z"),
        (Receipt(decimal.Decimal("1.10")), {"total": "1.10"}),
        (Customer(since="2030-01-02"), {"since": "2030-01-02"}),
        (
            {1: (Colour.RED, {2, 1}), None: iter([uuid.UUID(int=0)])},
            {"1": ["red", [1, 2]], "null": [str(uuid.UUID(int=0))]},
        ),
        ({1: "a", "1": "b"}, [["1", "a"], ["1", "b"]]),
        (Opaque(), "<a connection>"),
        pytest.param(10**5000, "1" + "0" * 5000, id="huge"),
    ],
)
def test_the_stored_form(returned, stored):
    assert written(returned) == stored


def test_an_sdk_s_object_keeps_its_fields():
    import stripe

    refund = {"id": "re_1", "amount": 500, "metadata": {"order": "1042"}}
    assert written(stripe.Refund.construct_from(refund, "sk_test_dummy")) == refund


def test_what_can_not_be_stored_says_why_and_spares_the_rest():
    endless = []
    endless += [endless, endless]
    assert "contains itself" in written(endless)["$unstored"]
    stored = written({"id": 7, "file": Artifact.from_path("/no/such/file")})
    assert stored["id"] == 7
    assert "No such file" in stored["file"]["$unstored"]


def test_bytes_become_an_artifact():
    payload = ResultWriter(lambda text: text).payload({"blob": b"\x00\xff"})
    (handle,) = payload.artifacts
    assert (payload.load(ARTIFACT_STORE), ARTIFACT_STORE.read(handle)) == ({"blob": handle.as_value()}, b"\x00\xff")


@pytest.mark.parametrize("secret", ["hunter2", 'hun"ter\n2'])
def test_secrets_are_masked_in_plain_json(secret):
    assert written({"said": [f"is {secret}"]}, lambda text: text.replace(secret, "*")) == {"said": ["is *"]}


def test_secrets_are_masked_in_keys_values_and_file_names():
    result = {"hunter2": [Receipt("is hunter2"), Artifact.from_text("", name="hunter2.txt")]}
    assert "hunter2" not in repr(written(result, lambda text: text.replace("hunter2", "[secret]")))


def raising(error, cause=None):
    def behaviour():
        raise error from cause

    return behaviour


@pytest.mark.parametrize(
    ("behaviour", "is_unknown"),
    [
        (raising(httpx.ReadTimeout("")), True),
        (raising(httpx.RemoteProtocolError("")), True),
        (raising(requests.ReadTimeout()), True),
        (raising(requests.ConnectionError()), True),
        (raising(BrokenPipeError()), True),
        (raising(RuntimeError("the SDK's own"), TimeoutError()), True),
        (raising(ExceptionGroup("tasks", [ConnectionResetError()])), True),
        (raising(ConnectionRefusedError()), False),
        (raising(httpx.ConnectError(""), ConnectionRefusedError()), False),
        (raising(SystemExit(3)), False),
        (raising(ValueError("nul \x00 and \udce9" + "long" * 10_000)), False),
    ],
)
def test_an_error_leaves_a_write_unknown_only_if_its_request_may_have_arrived(runner, behave, behaviour, is_unknown):
    behave("test.send", behaviour)
    behave("test.look", behaviour)
    runner.run(plan("start>a", a=send()), "indeterminate_call" if is_unknown else "node_failed")
    runner.run(plan("start>a", a=look()), "node_failed")


def test_a_tool_found_changed_just_before_sending_halts_the_run_and_costs_no_attempt(runner, behave):
    behave("test.send", raising(NothingSent("It changed.")))
    run = runner.run(plan("start>a:error>undo", a=send()), "tool_changed")
    behave("test.send", lambda: "sent")
    assert (run.resume().ends().value("a"), run.called) == ("sent", [])


def test_a_secret_that_comes_back_as_a_number_is_masked():
    assert written([4815162342, 7], lambda text: text.replace("4815162342", "*")) == ["*", 7]


def test_what_a_generator_raises_is_the_tool_s_error(runner, behave):
    def pages():
        yield 1
        raise ConnectionResetError

    behave("test.send", pages)
    runner.run(plan("start>a", a=send()), "indeterminate_call")


def test_an_artifact_with_wrongly_typed_fields_leaves_the_log_readable(runner, behave):
    behave("test.send", lambda: dataclasses.replace(Artifact.from_bytes(b"x"), media_type=None, name=7, size="1"))
    handle = runner.run(plan("start>a", a=send())).value("a")["$artifact"]
    assert (handle["media_type"], handle["name"], handle["size"]) == ("application/octet-stream", "7", 1)
