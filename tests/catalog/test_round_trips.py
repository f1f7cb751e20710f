"""Whatever a tool returns comes back equal in a parameter of the same type."""

import dataclasses
import enum
from collections import deque
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from functools import partial
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Generic, Literal, NamedTuple, NotRequired, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict
from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field, RootModel, computed_field
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

from plangate import Artifact
from plangate.catalog.entries import CallFailed
from plangate.catalog.python.hints import Parameters
from plangate.common.schemas import Schema
from plangate.runs.artifacts.storage import ARTIFACT_STORE, open_artifact
from plangate.runs.core.handles import replace_handles
from plangate.runs.executor.results import ResultWriter

T = TypeVar("T")
CAMEL = ConfigDict(alias_generator=to_camel)


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Rank(enum.Enum):
    FIRST = 1


class Rate(enum.Enum):
    FULL = Decimal("0.20")
    BANDED = (5, 10)


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Plain(BaseModel, Generic[T]):
    the_value: T


class Camel(BaseModel, Generic[T]):
    model_config = CAMEL
    the_value: T
    amount_cents: int = 0


class CamelBothWays(BaseModel, Generic[T], alias_generator=to_camel, serialize_by_alias=True, strict=True):
    the_value: T


class Open(BaseModel, Generic[T], alias_generator=to_camel, extra="allow"):
    the_value: T = None


class Lopsided(BaseModel, Generic[T], serialize_by_alias=True, extra="forbid"):
    value: T = Field(validation_alias=AliasChoices("in", "also_in"), serialization_alias="out")
    deep: int = Field(0, validation_alias=AliasPath("a", 0))


class Chained(BaseModel, Generic[T]):
    id: T = Field(alias="uuid")
    old_id: int = Field(0, alias="id")


class Computing(BaseModel, Generic[T], alias_generator=to_camel):
    the_value: T

    @computed_field
    @property
    def twice_over(self) -> list[T]:
        return [self.the_value] * 2


class Root(RootModel[T], Generic[T]):
    pass


@dataclasses.dataclass
class Data(Generic[T]):
    value: T
    size: int = dataclasses.field(init=False)

    def __post_init__(self):
        self.size = 1


@pydantic.dataclasses.dataclass(config=CAMEL)
class CamelData(Generic[T]):
    the_value: T


@pydantic.with_config(CAMEL | {"validate_by_name": True})
class Typed(TypedDict, Generic[T]):
    the_value: T
    note: NotRequired[str]


class Pair(NamedTuple, Generic[T]):
    value: T
    count: int


class Cat(BaseModel, alias_generator=to_camel, frozen=True):
    pet_kind: Literal["cat"] = "cat"
    lives_left: int = 9


class Dog(BaseModel, alias_generator=to_camel, frozen=True):
    pet_kind: Literal["dog"] = "dog"


class Tree(BaseModel, alias_generator=to_camel):
    leaf_count: int = 0
    sub_trees: list["Tree"] = []


ZONES = st.sampled_from([None, UTC, timezone(timedelta(hours=-5, minutes=-30))])
NUMBERS = st.integers() | st.just(10**40)
FLOATS = st.floats(allow_nan=False, allow_infinity=False)
DECIMALS = st.decimals(allow_nan=False, allow_infinity=False)
CATS = st.builds(Cat, livesLeft=NUMBERS)
KEYS = [
    (str, st.text()),
    (int, NUMBERS),
    (bool, st.booleans()),
    (date, st.dates()),
    (UUID, st.uuids()),
    (Colour, st.sampled_from(Colour)),
    (Level, st.sampled_from(Level)),
    (Rank, st.sampled_from(Rank)),
    (tuple[str, int], st.tuples(st.text(), NUMBERS)),
    (float, FLOATS),
    (Decimal, DECIMALS),
]
HASHABLE = [
    *KEYS,
    (Fraction, st.fractions()),
    (bytes, st.binary()),
    (datetime, st.datetimes(timezones=ZONES)),
    (time, st.times(timezones=ZONES)),
    (timedelta, st.timedeltas(timedelta(days=-9999), timedelta(days=9999))),
    (Path, st.sampled_from([Path("/a b/é"), Path("c")])),
    (PurePosixPath, st.just(PurePosixPath("a/b"))),
    (ZoneInfo, st.just(ZoneInfo("UTC"))),
    (bytes | str, st.binary() | st.text()),
    (IPv4Address, st.ip_addresses(v=4)),
    (IPv4Network, st.just(IPv4Network("10.0.0.0/8"))),
    (pydantic.HttpUrl, st.just(pydantic.HttpUrl("https://example.com/a?ids[]=1|2"))),
    (Rate, st.sampled_from(Rate)),
    (Access, st.sampled_from([Access(0), Access.READ | Access.WRITE])),
    (Literal["a", 1], st.sampled_from(["a", 1])),
    (Cat, CATS),
    (Annotated[Cat | Dog, Field(discriminator="pet_kind")], CATS | st.just(Dog())),
    (int | str, NUMBERS | st.sampled_from(["1", "a"])),
    (datetime | date, st.dates() | st.just(datetime(2030, 1, 2))),  # noqa: DTZ001
    (date | datetime, st.dates() | st.just(datetime(2030, 1, 2))),  # noqa: DTZ001
    (float | Decimal, FLOATS | DECIMALS),
]
LEAVES = [
    *HASHABLE,
    (Any, st.none() | st.text() | st.lists(NUMBERS)),
    (Tree, st.just(Tree(leafCount=1, subTrees=[Tree(leafCount=2)]))),
    *((set[hint], st.sets(values, max_size=2)) for hint, values in HASHABLE),
    *((frozenset[hint], st.frozensets(values, max_size=2)) for hint, values in KEYS),
    *((dict[hint, int], st.dictionaries(values, NUMBERS, max_size=2)) for hint, values in KEYS),
]
# Each makes a hint and a value out of an inner hint and an inner value.
WRAPPERS = [
    lambda t, v: (list[t], [v, v]),
    lambda t, v: (Sequence[t], [v]),
    lambda t, v: (deque[t], deque([v])),
    lambda t, v: (tuple[t, ...], (v,)),
    lambda t, v: (tuple[str, t], ("a", v)),
    lambda t, v: (dict[str, t], {"a": v}),
    lambda t, v: (Mapping[int, t], {7: v}),
    lambda t, v: (t | None, v),
    lambda t, v: (Plain[t], Plain[t](the_value=v)),
    lambda t, v: (Camel[t], Camel[t](theValue=v, amountCents=5000)),
    lambda t, v: (Plain[int] | Camel[t], Camel[t](theValue=v, amountCents=5000)),
    lambda t, v: (CamelBothWays[t], CamelBothWays[t](theValue=v)),
    lambda t, v: (Open[t], Open[t](theValue=v, more=1)),
    lambda t, v: (Lopsided[t], Lopsided[t](**{"in": v, "a": [3]})),
    lambda t, v: (Chained[t], Chained[t](uuid=v, id=3)),
    lambda t, v: (Computing[t], Computing[t](theValue=v)),
    lambda t, v: (Root[t], Root[t](v)),
    lambda t, v: (Data[t], Data(v)),
    lambda t, v: (CamelData[t], CamelData(v)),
    lambda t, v: (Typed[t], {"the_value": v}),
    lambda t, v: (Pair[t], Pair(v, 2)),
]


def parameters_for(hint):
    def take(value): ...

    take.__annotations__ = {"value": hint}
    return Parameters(take)


def passed_on(hint, value, parameters=None):
    """Stores the value as a result, and then hands it over as a run would."""
    parameters = parameters or parameters_for(hint)
    args = {"value": ResultWriter(str).payload(value).load(ARTIFACT_STORE)}
    assert Schema(parameters.schema).problem(args) is None
    opened = replace_handles(args, lambda handle, _: Artifact(partial(open_artifact, handle), **asdict(handle)))
    return parameters.convert(opened)["value"]


@pytest.mark.parametrize(("hint", "values"), LEAVES, ids=[str(hint)[-30:] for hint, _ in LEAVES])
def test_a_value_comes_back_equal_and_of_its_type(hint, values):
    parameters = parameters_for(hint)

    @settings(max_examples=15, derandomize=True, deadline=None, database=None)
    @given(values)
    def check(value):
        back = passed_on(hint, value, parameters)
        assert (back, type(back)) == (value, type(value))

    check()


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(LEAVES), st.lists(st.sampled_from(range(len(WRAPPERS))), min_size=1, max_size=3), st.data())
def test_it_does_inside_models_and_containers_too(leaf, wrappers, data):
    hint, value = leaf[0], data.draw(leaf[1])
    for number in wrappers:
        hint, value = WRAPPERS[number](hint, value)
    assert passed_on(hint, value) == value


def test_a_result_keeps_its_field_names_and_a_plan_may_write_the_aliases():
    order = Camel[str](theValue="a", amountCents=5000)
    assert ResultWriter(str).masked_json(order) == {"the_value": "a", "amount_cents": 5000}
    assert parameters_for(Camel[str]).convert({"value": {"theValue": "a", "amountCents": 5000}}) == {"value": order}


def test_a_union_does_not_fall_back_on_a_member_that_drops_a_key():
    class Checked(BaseModel):
        the_value: int
        dry_run: Annotated[bool, pydantic.AfterValidator(lambda _: int("never"))]

    with pytest.raises(CallFailed):
        parameters_for(Plain[int] | Checked).convert({"value": {"the_value": 1, "dry_run": True}})


@dataclasses.dataclass
class PlainData:
    the_value: int


class PlainTyped(TypedDict):
    the_value: int


@pytest.mark.parametrize("closed", [Plain[int], PlainData, PlainTyped])
def test_nor_does_it_pass_over_an_open_member_that_keeps_the_key(closed):
    class Keeps(BaseModel, extra="allow"):
        the_value: int

    class Outer(BaseModel):
        options: closed | Keeps

    value = Outer(options=Keeps(the_value=1, dry_run=True))
    assert passed_on(Outer, value) == value


class Excluding(BaseModel, alias_generator=to_camel):
    dry_run: bool = Field(False, exclude=True)


def test_an_excluded_field_can_be_given():
    assert parameters_for(Excluding).convert({"value": {"dry_run": True}})["value"].dry_run


def test_a_computed_field_can_not_be_set():
    with pytest.raises(CallFailed, match=r"`value\[0\].twice_over` is computed") as failure:
        parameters_for(list[Computing[int]]).convert({"value": [{"the_value": 1, "twice_over": [1, 2]}]})
    assert failure.value.code == "invalid_args"


class Swapped(BaseModel):
    a: int = Field(alias="b")
    b: int = Field(alias="a")


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (pydantic.SecretStr, pydantic.SecretStr("hunter2")),
        (float, float("inf")),
        (Swapped, Swapped(a=1, b=2)),
        (Excluding, Excluding(dryRun=True)),
    ],
)
def test_what_a_history_can_not_hold_is_refused_and_not_altered(hint, value):
    assert Schema(parameters_for(hint).schema).problem({"value": ResultWriter(str).masked_json(value)})
