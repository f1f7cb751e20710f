"""The preview's two promises, on random plans."""

from collections import Counter

from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from plangate.common.jsontext import decode, encode_sorted
from plangate.plans.core.checks import check
from plangate.plans.core.document import parse_document
from plangate.runs.core.preview import merging
from tests.previews.simulation import FACTS, Simulation, ask, each, fetch, look, pay
from tests.support.documents import JOIN, branch, expr, plan, transform

KEYS = "pqr"
worlds = st.dictionaries(st.sampled_from(KEYS), st.integers(0, 3), min_size=2)
"""A look-up of a key that is missing fails."""
GUARD = {"type": "string", "maxLength": 60}
EXAMPLES = settings(max_examples=250, suppress_health_check=list(HealthCheck))


@st.composite
def documents(draw):
    """Plans with every kind of route. What the freeze would refuse for lack of a guard is among them."""
    handles, upstream, nodes, paths = {"start": ["ok"]}, {"start": set()}, {}, []
    for name in "abcdefghi"[: draw(st.integers(3, 9))]:
        parents = draw(st.lists(st.sampled_from(sorted(handles)), min_size=1, max_size=3, unique=True))
        for parent in parents:
            taken = draw(st.lists(st.sampled_from(handles[parent]), min_size=1, max_size=2, unique=True))
            paths += [f"{parent}:{handle}>{name}" for handle in taken]
        upstream[name] = set(parents).union(*(upstream[parent] for parent in parents))
        read = draw(st.lists(st.sampled_from(sorted(upstream[name])), max_size=2, unique=True))
        seen = f"str([{', '.join(f'default({other}, 0)' for other in read)}])"
        number, guards = f"sum([int(n in {seen}) for n in ['1', '2']])", draw(st.sampled_from([{}, {"x": GUARD}]))
        items = each(f"[1, 1, 2][:{number} + 1]")
        choices = [
            *[look(key=key) for key in KEYS],
            look(x=f"={seen}"),
            look(items, x="=item"),
            ask("open", x=f"={seen}"),
            ask("closed", x=f"={seen}"),
            fetch(x=f"={seen}"),
            *[pay({"guards": guards}, x=f"={seen}", to=name)] * 2,
            pay(items | {"guards": guards}, x="=str(item)"),
            transform(expr(seen)),
            *[branch(f"{number} == 1")] * 3,
        ]
        nodes[name] = draw(st.sampled_from([JOIN] * 8 * (len(parents) > 1) + choices))
        kinds = {"join": ["ok"], "branch": ["match", "no_match"]}
        handles[name] = kinds.get(nodes[name]["kind"], ["ok", "ok", "error"])
    document = plan(" ".join(paths), fields={"n": {"type": "integer"}}, **nodes)
    issues = check(parse_document(document), FACTS)
    assume({issue.code for issue in issues if issue.severity == "blocking"} <= {"unguarded_argument"})
    return document


def is_gated(step):
    return step.callee not in FACTS.ungated


@EXAMPLES
@given(documents(), worlds)
def test_a_preview_invokes_nothing_gated_and_nothing_that_every_route_reaches_through_an_effect(document, data):
    world = Simulation(document)
    world.preview(data)
    graph, clean = world.program.graph, set()
    for node in graph.order:
        step, open_ways = world.program.steps[node], [source in clean for source in graph.predecessors(node)]
        if not step.has_effect and (all(open_ways) if step.is_join or not open_ways else any(open_ways)):
            clean.add(node)
    assert all(not is_gated(call.step) and call.step.id in clean for call in world.looked_up)


def covers(entry, args, step):
    """Whether the entry shows each argument, or lists it as later while a guard or being a read excuses that."""
    known = {name: value for name, value in args.items() if name not in entry.later}
    bounded = not step.has_effect or all(
        name in step.guards and not step.guards[name].problem(args[name]) for name in entry.later
    )
    return entry.node == step.id and encode_sorted(known) == encode_sorted(entry.args) and bounded


@EXAMPLES
@given(documents(), worlds, worlds, st.integers(0, 2), st.sampled_from([0, 10_000]), st.randoms(use_true_random=True))
def test_every_gated_call_was_shown_or_confirmed_or_listed_as_later_within_its_guard(
    monkeypatch, document, then, now, n, spare_frames, random
):
    monkeypatch.setattr(merging, "_SPARE_FRAMES", spare_frames)
    world = Simulation(document)
    entries = world.preview(then).calls

    # With the same data nothing has changed, whatever the input and the timing. A run that halts may get further.
    waits = world.run(then, random, n=n)
    assert world.state.failure or not any("changed" in why for _, why in waits)

    world.run(now, random, n=n)
    unasked = [(frame.step, args) for frame, args in world.made if is_gated(frame.step) and not frame.own.hold]
    for (step, json), count in Counter((step, encode_sorted(args)) for step, args in unasked).items():
        args = decode(json)
        room = [each.times * (step.max_items if each.list_later else 1) for each in entries if covers(each, args, step)]
        assert count <= sum(room)
