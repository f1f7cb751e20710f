"""What a preview shows of a plan, and which calls of its run then wait for a person."""

import pytest

from plangate.plans.core.preview import MOST_LOOKUPS, Cause, Condition
from tests.previews.simulation import Simulation, ask, each, fetch, look, pay
from tests.support.documents import JOIN, branch, expr, plan, select, transform

FIELDS = {"n": {"type": "integer"}}
ANY = {"guards": {"cents": True}}
POLL = {"poll": {"until": "true", "every": 1, "max_seconds": 9}}


def simulated(paths, **nodes):
    return Simulation(plan(paths, fields=FIELDS, **nodes))


def calls(preview):
    return [(call.node, call.args, *call.later) for call in preview.calls]


def test_a_call_is_shown_with_what_is_known_of_it_and_where_that_came_from():
    world = simulated(
        "start>other>order>half>refund",
        other=look(key="other"),
        order=look(key="order"),
        half=transform(expr("order.cents // 2")),
        refund=pay(ANY, order="=order.id", fee="=half", cents="=start.n"),
    )
    preview = world.preview({"order": {"id": 7, "cents": 100}, "other": 0})
    (call,) = preview.calls
    assert (call.args, call.later) == ({"order": 7, "fee": 50}, {"cents": (Cause("input", "start", "n"),)})
    assert [preview.lookups[source].value for source in call.sources] == [{"id": 7, "cents": 100}]
    assert (call.certain, call.on_failure, preview.cut_short) == (True, False, None)


@pytest.mark.parametrize(
    ("before", "source", "kinds"),
    [
        (transform(1), fetch(), ["gated"]),
        (transform(1), ask("closed"), ["gated"]),
        (transform(1), pay(), ["effect"]),
        (pay(), look(), ["after_effect"]),
        (pay(), fetch(), ["after_effect", "gated"]),
        (transform(1), look(POLL), ["polled"]),
        (transform(1), look({"confirm": True}), ["confirmed"]),
        (transform(1), look(n="=start.n"), ["input"]),
        (transform(1), look(each("[start.n]")), ["input"]),
    ],
)
def test_what_is_not_invoked_is_unknown_and_says_why(before, source, kinds):
    world = simulated("start>before>source>end", before=before, source=source, end=pay(cents="=source"))
    assert [cause.kind for cause in world.preview().calls[-1].later["cents"]] == kinds
    assert not world.looked_up


def test_a_wait_passes_and_an_effect_on_another_route_hides_nothing():
    nodes = {"w": {"kind": "wait", "seconds": 999}, "a": look(key="a"), "b": look(key="a"), "j": JOIN, "p": pay()}
    preview = simulated("start>p>j>b start>w>a>j", **nodes).preview({"a": 1})
    assert [lookup.node for lookup in preview.lookups] == ["a"]


def test_every_handle_of_an_unknown_outcome_is_taken():
    nodes = {"b": branch("start.n > 1"), "yes": pay(), "no": pay(), "sorry": pay(), "after": pay()}
    preview = simulated("start>b:match>yes>after b:no_match>no>after yes:error>sorry", **nodes).preview()
    assert {call.node: (call.certain, call.on_failure, call.conditions) for call in preview.calls} == {
        "yes": (False, False, (Condition("b", "match"),)),
        "no": (False, False, (Condition("b", "no_match"),)),
        "sorry": (False, True, (Condition("b", "match"), Condition("yes", "error"))),
        "after": (True, False, ()),
    }


def test_a_look_up_that_fails_goes_as_in_a_run():
    nodes = {"a": look({"retries": 2}, key="gone"), "p": pay(), "sorry": pay(why="=a.error.message")}
    world = simulated("start>a>p a:error>sorry", **nodes)
    preview = world.preview()
    assert (calls(preview), preview.calls[0].certain) == ([("sorry", {"why": "No gone."})], True)
    assert (len(world.looked_up), [lookup.status for lookup in preview.lookups]) == (3, ["failed"])


def test_a_failure_with_no_error_edge_ends_the_walk_only_if_no_run_can_avoid_it():
    nodes = {"a": look(key="gone"), "b": look(), "c": look(), "p": pay()}
    preview = simulated("start>a start>b>c>p", **nodes).preview()
    assert (preview.calls, [(each.node, each.stops_run, each.certain) for each in preview.failures]) == (
        [],
        [("a", True, True)],
    )
    preview = simulated("start>if_:match>a start>b>c>p", if_=branch("start.n > 1"), **nodes).preview()
    assert (calls(preview), preview.failures[0].certain) == ([("p", {})], False)


def test_a_known_argument_outside_its_guard_is_a_failure_and_no_call():
    refund = pay({"guards": {"cents": {"maximum": 5}, "n": True}}, cents="=a", n="=start.n")
    preview = simulated("start>a>p", a=look(key="a"), p=refund).preview({"a": 6})
    assert (preview.calls, [failure.code for failure in preview.failures]) == ([], ["guard_failed"])


def test_a_list_has_an_entry_for_each_item_or_one_if_it_is_unknown():
    nodes = {"rows": look(key="rows"), "known": pay(each("rows"), cents="=item.cents"), "more": fetch(key="rows")}
    world = simulated("start>rows>known>more>rest", rest=pay(each("more", 2) | ANY, cents="=item", to="x"), **nodes)
    data = {"rows": [{"cents": 1}, {"cents": 2}]}
    first, second, _, rest = world.preview(data).calls
    assert [(call.item, call.element) for call in (first, second)] == list(enumerate(data["rows"]))
    assert (rest.item, rest.args, list(rest.later), bool(rest.list_later)) == (None, {"to": "x"}, ["cents"], True)
    assert world.run(data, n=0) == []
    assert world.run({"rows": [{"cents": 2}, {"cents": 2}]}, n=0) == [("known", {"changed": [1]})]


ALTERNATIVES = {"b": branch("start.n > 1"), "x": look(key="x"), "y": look(key="y")}


def test_an_entry_belongs_to_its_route():
    world = simulated("start>b:match>x>p b:no_match>y>p", p=pay(cents="=default(x, y)"), **ALTERNATIVES)
    assert calls(world.preview({"x": 1, "y": 9})) == [("p", {"cents": 1}), ("p", {"cents": 9})]
    assert world.run({"x": 1, "y": 9}, n=2) == world.run({"x": 1, "y": 9}, n=0) == []
    assert world.run({"x": 9, "y": 9}, n=2) == [("p", {"changed": [0]})]


def test_the_same_call_on_a_route_that_was_not_shown_waits():
    world = simulated("start>a>b:match>p b:no_match>p", a=look(key="a"), b=branch("a"), p=pay(cents=1))
    world.preview({"a": True})
    assert (world.run({"a": True}, n=0), world.run({"a": False}, n=0)) == ([], [("p", {"changed": [0]})])


def test_one_call_on_routes_that_exclude_each_other_is_shown_once_and_on_parallel_ones_twice():
    nodes = {"p": pay(cents=1), "end": transform(expr("default(x, y)")), **ALTERNATIVES}
    world = simulated("start>b:match>x>p>end b:no_match>y>p", **nodes)
    (call,) = world.preview({"x": 1, "y": 9}).calls
    assert (call.times, call.certain, len(call.routes)) == (1, True, 2)
    del nodes["b"]
    assert calls(simulated("start>x>p>end start>y>p", **nodes).preview({"x": 1, "y": 9})) == [("p", {"cents": 1})] * 2


@pytest.mark.parametrize(("y", "shown"), [(9, ("p", {"z": 5}, "cents")), (1, ("p", {"z": 5, "cents": 1}))])
def test_behind_a_join_that_alternatives_feed_what_differs_is_unknown(y, shown):
    nodes = {"m": transform(expr("default(x, y)")), "z": look(key="z"), "j": JOIN, "p": pay(ANY, z="=z", cents="=m")}
    world = simulated("start>b:match>x>m>j>p b:no_match>y>m start>z>j", **ALTERNATIVES, **nodes)
    data = {"x": 1, "y": y, "z": 5}
    assert calls(world.preview(data)) == [shown]
    assert world.run(data, n=0) == world.run(data, n=2) == []


def test_alternatives_before_a_fork_stay_apart_behind_its_join():
    nodes = {"m": transform(expr("default(x, y)")), "l": look(), "r": look(), "j": JOIN, "p": pay(cents="=m")}
    world = simulated("start>b:match>x>m>l>j>p b:no_match>y>m>r>j", **ALTERNATIVES, **nodes)
    assert calls(world.preview({"x": 1, "y": 9})) == [("p", {"cents": 1}), ("p", {"cents": 9})]
    assert [call.step.id for call in world.looked_up] == ["x", "y", "l", "r"]
    assert world.run({"x": 1, "y": 1}, n=0) == [("p", {"changed": [0]})]


def test_sixty_unknown_conditions_in_a_row_stay_small():
    nodes, paths = {"a": look(key="a")}, ["start>a>b0"]
    for n in range(60):
        nodes |= {f"b{n}": branch(f"start.n // {2**n} % 2 == 0"), f"x{n}": transform(1), f"y{n}": transform(2)}
        paths.append(f"b{n}:match>x{n}>b{n + 1} b{n}:no_match>y{n}>b{n + 1}")
    picked = " + ".join(f"default(x{n}, y{n})" for n in range(60))
    world = simulated(" ".join(paths), b60=pay(ANY, to="=a", cents=f"={picked}"), **nodes)
    (call,) = world.preview({"a": 5}).calls
    assert (call.args, call.times, call.certain) == ({"to": 5}, 1, True)
    assert {cause.kind for cause in call.later["cents"]} == {"alternatives"}
    assert world.run({"a": 5}, n=0x123456789ABCDEF) == []


def test_a_select_divides_between_its_cases():
    paths = "start>s:case:a>p>end s:case:b>q>end s:default>end"
    preview = simulated(paths, s=select("str(start.n)"), p=pay(), q=pay(), end=pay()).preview()
    assert {call.node: call.certain for call in preview.calls} == {"p": False, "q": False, "end": True}


def test_past_the_limit_on_look_ups_the_rest_is_unknown_and_an_unguarded_call_waits():
    rows = look(each(list(range(MOST_LOOKUPS + 1)), 2000), n="=item")
    nodes = {"rows": rows, "bare": pay(cents="=len(rows)"), "guarded": pay(ANY, cents="=len(rows)")}
    world = simulated("start>rows>bare>guarded", **nodes)
    preview = world.preview()
    assert (preview.cut_short, len(preview.lookups), len(world.looked_up)) == ("lookups", MOST_LOOKUPS, MOST_LOOKUPS)
    assert preview.calls[0].later == {"cents": (Cause("limit", "rows"),)}
    assert world.run(n=0) == [("bare", {"confirm": [0]})]


@pytest.mark.parametrize(
    ("data", "shown"),
    [
        ({"a": "x" * 3000, "rows": [1]}, ("p", {"cents": 1}, "to")),
        ({"a": "x", "rows": list(range(50))}, ("p", {}, "$expr")),
    ],
)
def test_what_goes_past_the_limit_on_bytes_is_unknown(data, shown):
    nodes = {"a": look(key="a"), "rows": look(key="rows"), "p": pay(each("rows"), to="=a", cents="=item")}
    world = simulated("start>rows>a>p", **nodes)
    preview = world.preview(data, most_bytes=2000)
    assert (preview.cut_short, calls(preview)) == ("bytes", [shown])
    assert world.run(data, n=0) == [("p", {"confirm": list(range(len(data["rows"])))})]


def test_what_only_looks_like_a_file_must_match_in_full():
    handle = {"tag": "file", "locator": expr("a"), "size": 1, "sha256": "", "name": "", "media_type": ""}
    world = simulated("start>a>p", a=look(key="a"), p=pay(file={"$artifact": handle}))
    world.preview({"a": "shown"})
    assert world.run({"a": "other"}, n=0) == [("p", {"changed": [0]})]


def test_with_no_preview_an_open_argument_with_no_guard_waits():
    world = simulated("start>a>p>fixed", a=look(key="a"), p=pay(cents="=a"), fixed=pay(cents="=1 + 1"))
    world.shown = None
    assert world.run({"a": 1}, n=0) == [("p", {"confirm": [0]})]


def test_a_model_s_previewed_answer_is_used_again_only_for_the_same_arguments():
    nodes = {"who": look(key="who"), "letter": ask("open", to="=who"), "send": pay(text="=letter")}
    world = simulated("start>who>letter>send", **nodes)
    world.preview({"who": "Ada", "letter": "Dear Ada"})
    assert world.run({"who": "Ada", "letter": "Hi Ada"}, n=0) == []
    assert [(frame.step.id, args) for frame, args in world.made[1:]] == [("send", {"text": "Dear Ada"})]
    assert world.run({"who": "Bo", "letter": "Hi Bo"}, n=0) == [("send", {"changed": [0]})]
