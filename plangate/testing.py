"""For the tests of people who write tools: runs a plan through the real checks, gate and executor.

It all happens in the test's own process, so mocks, coverage and breakpoints work. The store is a temporary folder:
PLANGATE_HOME, DATABASE_URL and CELERY_BROKER_URL are never read.
"""

import atexit
import os
import shutil
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple
from unittest import mock

from django.conf import settings

from plangate.catalog import registry
from plangate.catalog.core.facts import ModelFacts
from plangate.catalog.entries import Answer, CallFailed, Model
from plangate.catalog.python.functions import LocalTools
from plangate.catalog.python.source import added_variables
from plangate.catalog.settings import CatalogSettings
from plangate.common import config
from plangate.common.environment import environment, home, use_only
from plangate.common.errors import Refusal
from plangate.common.jsontext import Json, JsonObject
from plangate.common.schemas import Schema
from plangate.plans.core.document import parse_document
from plangate.plans.core.reading import read_document
from plangate.plans.tool_facts import check_tool_facts
from plangate.site.startup import set_up
from plangate.toolkit import CallContext

if TYPE_CHECKING:
    from plangate.runs.core.history import History


class Call(NamedTuple):
    node: str
    tool: str
    args: JsonObject


@dataclass(frozen=True)
class Result:
    outcome: str
    """`completed`, `halted` or `aborted`."""
    stop: str | None
    """Why it did not complete, such as `node_failed` or `indeterminate_call`."""
    message: str | None
    values: dict[str, Json]
    """The last value of each node that settled. A failed node's is `{"error": {"code", "message"}}`."""
    calls: list[Call]
    """Every invocation of a tool, retries included."""


def run_plan(
    plan: str | os.PathLike[str] | JsonObject,
    *,
    tools: Sequence[ModuleType | str] = (),
    input: JsonObject | None = None,  # noqa: A002
    answers: Mapping[str, Json] | None = None,
    toml: str = "",
    seconds: float = 60,
) -> Result:
    """Runs a plan's file or document, and raises AssertionError with the issues if it is refused.

    `tools` are modules, `answers` are what the model says at each `reason` node, and `toml` is a `plangate.toml`.
    """
    __tracebackhide__ = True
    _set_up_throwaway_store()
    (home() / "plangate.toml").write_text(toml, encoding="utf-8")
    config.forget()
    try:
        document = plan if isinstance(plan, dict) else read_document(Path(plan).read_bytes()).value
        modules = [module if isinstance(module, str) else module.__name__ for module in tools]
        stand_ins = _scripted_models(document, answers) if answers else ()
        declared = CatalogSettings.from_file()
        with _variables_set(added_variables(declared.python.env)):
            python = LocalTools(modules, home(), declared.secret_names())
            with registry.using(registry.Catalog(python, declared, stand_ins)):
                check_tool_facts()
                return _approve_and_run(document, input or {}, seconds)
    except Refusal as refusal:
        issues = [f"\n{it['code']}: {it['message']} {it['fix']}" for it in refusal.details.get("issues", ())]
        raise AssertionError(f"{refusal.code}: {refusal.message} {refusal.fix}{''.join(issues)}") from None


def _variables_set(variables: dict[str, str]) -> AbstractContextManager[object]:
    return mock.patch.dict(os.environ, variables) if variables else nullcontext()


@cache
def _set_up_throwaway_store() -> None:
    if settings.configured:
        raise RuntimeError("run_plan sets Django up for itself, so it can't run where Django is already configured.")
    folder = tempfile.mkdtemp(prefix="plangate-testing-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    # Only while the settings are read, which happens once: the tools under test may use these variables themselves.
    with mock.patch.dict(os.environ):
        use_only(PLANGATE_HOME=folder)
        config.forget()
        set_up()


def _scripted_models(document: Json, answers: Mapping[str, Json]) -> list[Model]:
    def ask(ctx: CallContext, prompt: str, args: JsonObject, output: Json) -> Answer:
        problem = Schema(output).problem(answers[ctx.node]) if ctx.node in answers else "there is none"
        if problem:
            raise CallFailed(f"`answers` has no valid answer for `{ctx.node}`: {problem}.", "model_failed")
        return Answer(answers[ctx.node], {"model": "scripted"})

    nodes = parse_document(document).nodes.values()
    names = {"scripted"} | {str(node["model"]) for node in nodes if isinstance(node, dict) and node.get("model")}
    return [Model(ModelFacts(name, "scripted", "answers", name == "scripted"), ask) for name in names]


def _approve_and_run(document: Json, run_input: JsonObject, seconds: float) -> Result:
    from plangate.accounts.models import Account
    from plangate.plans import editing, lifecycle
    from plangate.review import gate
    from plangate.runs import control, selectors
    from plangate.runs.executor.worker import Worker

    def person(name: str, role: str) -> Account:
        return Account.objects.get_or_create(username=name, defaults={"roles": [role]})[0]

    author = person("author", "author")
    plan = lifecycle.freeze(author, editing.create(author, document, None)[0].pk)
    while plan.state == "reviewable" and (count := gate.tally(plan)):
        plan = gate.approve(person(f"approver-{len(count.voters) + 1}", "approver"), plan.pk, plan.digest)
    run_id, _ = control.start(author, plan.pk, run_input)
    run, worker, give_up = selectors.run_of(plan), Worker(environment().lease_seconds), time.monotonic() + seconds
    worker.start()
    try:
        worker.wake(run_id)
        while time.monotonic() < give_up:
            with selectors.history_of(run) as history:
                if history.outcome != "running":
                    return _result(history)
            time.sleep(0.005)
        raise AssertionError(f"The run did not stop within {seconds:g} s.")
    except BaseException:
        # Or the worker of the next test would take it over.
        with suppress(Refusal):
            control.abort(author, plan.pk, final=True)
        raise
    finally:
        worker.stop(grace_seconds=1)


def _result(history: "History") -> Result:
    from plangate.runs.artifacts.storage import ARTIFACT_STORE

    frames, stop = history.frames.values(), history.stop
    values = {
        frame.step.id: frame.result.load(ARTIFACT_STORE) for frame in frames if frame.result and frame.item is None
    }
    calls = [
        Call(frame.step.id, frame.step.tool.name, args.load(ARTIFACT_STORE))
        for frame in frames
        for attempt in frame.attempts
        if frame.step.tool and (args := attempt.args)
    ]
    return Result(history.outcome, stop.kind if stop else None, stop.message if stop else None, values, calls)
