"""What each construct does when it is evaluated."""

from typing import NamedTuple

from plangate.common.jsontext import Json
from plangate.common.wording import quoted
from plangate.plans.core.expressions.evaluation import STEP, Evaluation, Missing, Step, expect
from plangate.plans.core.expressions.functions import Function
from plangate.plans.core.expressions.operators import NUMBERS, Operator, add_numbers, index


def node_value(name: str) -> Step:
    def read(run: Evaluation) -> Json:
        try:
            return run.scope.value(name)
        except KeyError:
            raise Missing(f"{quoted(name)} did not run on this route") from None

    return read


def key_of(owner: Step, key: str) -> Step:
    def read(run: Evaluation) -> Json:
        container = owner(run)
        return container[key] if type(container) is dict and key in container else index(run, container, key)

    return read


def default(attempt: Step, fallback: Step) -> Step:
    def either(run: Evaluation) -> Json:
        try:
            return attempt(run)
        except Missing:
            run.spend(16 * STEP)
        return fallback(run)

    return either


def arithmetic(first: Step, rest: list[tuple[Operator, Step]]) -> Step:
    def calculate(run: Evaluation) -> Json:
        result = first(run)
        for operator, operand in rest:
            result = operator(run, result, operand(run))
        return result

    return calculate


def signed(operand: Step, *, negative: bool) -> Step:
    def calculate(run: Evaluation) -> Json:
        number = expect(operand(run), "a sign", *NUMBERS)
        return add_numbers(run, 0, -number if negative else number)

    return calculate


def comparison(first: Step, rest: list[tuple[Operator, Step]]) -> Step:
    def compare(run: Evaluation) -> bool:
        left = first(run)
        for operator, operand in rest:
            right = operand(run)
            if not operator(run, left, right):
                return False
            left = right
        return True

    return compare


def negation(operand: Step) -> Step:
    return lambda run: not expect(operand(run), "`not`", bool)


def logic(operands: list[Step], *, stop_at: bool) -> Step:
    word = "`or`" if stop_at else "`and`"

    def decide(run: Evaluation) -> bool:
        for operand in operands:
            if expect(operand(run), word, bool) == stop_at:
                return stop_at
        return not stop_at

    return decide


def choice(condition: Step, then: Step, otherwise: Step) -> Step:
    return lambda run: then(run) if expect(condition(run), "`if`", bool) else otherwise(run)


def mapping(entries: list[tuple[Step, Step]]) -> Step:
    def key_from(run: Evaluation, step: Step) -> Json:
        key = expect(step(run), "an object's key", str)
        run.spend(len(key) // STEP)
        return key

    return lambda run: {key_from(run, key): value(run) for key, value in entries}


def call(name: str, function: Function, arguments: list[Step]) -> Step:
    user, typed = f"{name}()", list(zip(arguments, function.takes, strict=False))
    return lambda run: function.apply(run, *[expect(argument(run), user, *kinds) for argument, kinds in typed])


class Loop(NamedTuple):
    slot: int
    source: Step
    conditions: list[Step]


def comprehension(loops: list[Loop], element: Step, cost: int) -> Step:
    """Each turn of a loop pays `cost`, for all the syntax that it might evaluate."""

    def gather(run: Evaluation, level: int, results: list[Json]) -> list[Json]:
        slot, source, conditions = loops[level]
        values = expect(source(run), "`for`", list)
        run.spend(cost * len(values))
        innermost = level == len(loops) - 1
        for value in values:
            run.variables[slot] = value
            for condition in conditions:
                if not expect(condition(run), "`if`", bool):
                    break
            else:
                if innermost:
                    results.append(element(run))
                else:
                    gather(run, level + 1, results)
        return results

    return lambda run: gather(run, 0, [])
