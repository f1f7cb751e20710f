"""The preview's promises, on seeded random plans."""

from collections import Counter
from functools import cache
from random import Random

import pytest
from msgspec.structs import replace

from plangate.common.jsontext import decode, encode_sorted
from plangate.plans.core.checks import check
from plangate.plans.core.document import parse_document
from plangate.runs.core.preview import merging
from plangate.runs.core.preview.recheck import recheck
from tests.previews.simulation import FACTS, Simulation, ask, each, fetch, look, pay
from tests.support.documents import JOIN, branch, expr, plan, transform

SEEDS = range(600)
KEYS = "pqr"
GUARD = {"type": "string", "maxLength": 60}


def random_data(random):
    """A look-up of a key that is missing fails."""
    return {key: random.randint(0, 3) for key in KEYS if random.random() < 0.95}


def random_node(random, name, upstream):
    read = random.sample(upstream, min(len(upstream), random.randint(1, 2)))
    seen = f"str([{', '.join(f'default({other}, 0)' for other in read)}])"
    number, guards = f"len([n for n in ['1', '2'] if n in {seen}])", {"guards": random.choice([{}, {"x": GUARD}])}
    items = each(f"[1, 1, 2][:{number} + 1]")
    return random.choice(
        [
            *[look(key=key) for key in KEYS * 2],
            look(x=f"={seen}"),
            look(items, x="=item"),
            ask("open", x=f"={seen}"),
            ask("closed", x=f"={seen}"),
            fetch(x=f"={seen}"),
            *[pay(guards, x=f"={seen}", to=name)] * 3,
            pay(items | guards, x="=str(item)"),
            transform(expr(seen)),
            *[branch(f"{number} == 1"), branch("start.n == 1")] * 2,
        ]
    )


def random_document(random):
    handles, upstream, nodes, paths = {"start": ["ok"]}, {"start": set()}, {}, []
    for name in "abcdefghijk"[: random.randint(4, 11)]:
        parents = random.sample(list(handles)[-4:], min(len(handles), random.choice([1, 1, 2, 2, 3])))
        for parent in parents:
            taken = sorted(set(random.choices(handles[parent], k=random.randint(1, 2))))
            paths += [f"{parent}:{handle}>{name}" for handle in taken]
        upstream[name] = set(parents).union(*(upstream[parent] for parent in parents))
        is_join = len(parents) > 1 and random.random() < 0.5
        nodes[name] = JOIN if is_join else random_node(random, name, sorted(upstream[name]))
        handles[name] = {"join": ["ok"], "branch": ["match", "no_match"]}.get(
            nodes[name]["kind"], ["ok"] * 5 + ["error"]
        )
    return plan(" ".join(paths), fields={"n": {"type": "integer"}}, **nodes)


@cache
def documents():
    """By seed: those that would freeze, and also those that would but for a missing guard."""
    made = {seed: random_document(Random(seed)) for seed in SEEDS}
    return {
        seed: document
        for seed, document in made.items()
        if {each.code for each in check(parse_document(document), FACTS) if each.severity == "blocking"}
        <= {"unguarded_argument"}
    }


def test_a_preview_invokes_nothing_gated_and_nothing_that_lies_behind_an_effect():
    looked_up = 0
    for seed, document in documents().items():
        world = Simulation(document)
        world.preview(random_data(Random(seed)))
        graph, clean = world.program.graph, set()
        for node in graph.order:
            step, open_ways = world.program.steps[node], [source in clean for source in graph.predecessors(node)]
            if not step.has_effect and (all(open_ways) if step.is_join or not open_ways else any(open_ways)):
                clean.add(node)
        assert all(call.step.callee in FACTS.ungated and call.step.id in clean for call in world.looked_up), seed
        looked_up += len(world.looked_up)
    assert looked_up > 200


def covers(entry, step, args):
    """Whether the entry shows each argument, or lists it as later where it is a read's or within its guard."""
    known = {name: value for name, value in args.items() if name not in entry.later}
    is_bounded = all(name in step.guards and not step.guards[name].problem(args[name]) for name in entry.later)
    is_same = (entry.node, encode_sorted(entry.args)) == (step.id, encode_sorted(known))
    return is_same and (is_bounded or not step.has_effect)


@pytest.mark.parametrize("spare_frames", [10_000, 0])
def test_every_gated_call_was_shown_or_confirmed_or_listed_as_later_within_its_guard(monkeypatch, spare_frames):
    monkeypatch.setattr(merging, "_SPARE_FRAMES", spare_frames)
    reasons = Counter()
    for seed, document in documents().items():
        world, random = Simulation(document), Random(seed)
        entries = world.preview(data := random_data(random)).calls

        # The same data changes nothing, whatever the input and the timing. A run that fails may get a little further.
        waits = world.run(data, random, n=random.randint(0, 1))
        assert world.state.failure or not any("changed" in why for _, why in waits), seed

        reasons.update(reason for _, why in world.run(random_data(random), random, n=1) for reason in why)
        unasked = [(frame.step, args) for frame, args in world.made if not frame.node_frame.hold]
        made = Counter((step, encode_sorted(args)) for step, args in unasked if step.callee not in FACTS.ungated)
        for (step, args), count in made.items():
            shown = [entry for entry in entries if covers(entry, step, decode(args))]
            assert count <= sum(entry.times * (step.max_items if entry.list_later else 1) for entry in shown), seed
        reasons["unasked"] += made.total()
    assert min(reasons[reason] for reason in ("changed", "confirm", "unasked")) > 10


@pytest.mark.parametrize("spare_frames", [10_000, 0])
def test_a_preview_s_calls_follow_from_its_look_ups_and_an_altered_call_does_not(monkeypatch, spare_frames):
    monkeypatch.setattr(merging, "_SPARE_FRAMES", spare_frames)
    altered = 0
    for seed, document in documents().items():
        world = Simulation(document)
        preview = world.preview(random_data(Random(seed)))
        wrong, unchecked = recheck(preview, world.program)
        assert not wrong, seed
        assert not unchecked or any(lookup.status == "failed" for lookup in preview.lookups), seed
        if call := next((call for call in preview.calls if "x" in call.args), None):
            found = recheck(replace(preview, calls=[replace(call, args=call.args | {"x": "other"})]), world.program)
            assert found.wrong + found.unchecked == [call.node], seed
            altered += len(found.wrong)
    assert altered > 10
