"""For the tests of people who write tools: runs a plan through the real checks, gate and executor.

It all happens in the test's own process, so mocks, coverage and breakpoints work. The store is a temporary folder:
PLANGATE_HOME, DATABASE_URL and CELERY_BROKER_URL are never read. The run's clock skips ahead over each wait.
"""

import atexit
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from types import ModuleType
from unittest import mock

from django.conf import settings

from plangate.catalog import registry
from plangate.catalog.core.facts import ModelFacts
from plangate.catalog.entries import Answer, CallFailed, Model
from plangate.catalog.python.source import added_variables
from plangate.catalog.settings import CatalogSettings
from plangate.common import config
from plangate.common.environment import home, use_only
from plangate.common.errors import Refusal
from plangate.common.jsontext import Json, JsonObject
from plangate.common.schemas import Schema
from plangate.plans.core.document import parse_document
from plangate.plans.core.reading import read_document
from plangate.plans.startup_checks import check_tool_facts
from plangate.site.startup import set_up
from plangate.testing.in_process import ONE_DJANGO, InProcessTools
from plangate.testing.result import Call, Question, Result, Shown
from plangate.toolkit import CallContext

__all__ = ["Call", "Question", "Result", "Shown", "run_plan"]


def run_plan(
    plan: str | os.PathLike[str] | JsonObject,
    *,
    tools: Sequence[ModuleType | str] = (),
    input: JsonObject | None = None,  # noqa: A002
    answers: Mapping[str, Json] | None = None,
    confirm: Mapping[str, bool] | None = None,
    toml: str = "",
    seconds: float = 60,
) -> Result:
    """Runs a plan's file or document, and raises AssertionError with the issues if it is refused.

    `tools` are modules, `answers` are what the model says at each `reason` node, and `toml` is a `plangate.toml`.
    `confirm` says, for each node that waits for a person, whether they confirm or decline.
    A routine is approved, and then used once with `input`.
    """
    __tracebackhide__ = True
    _set_up_throwaway_store()
    from plangate.testing.running import approve_and_run  # It needs Django to be set up.

    (home() / "plangate.toml").write_text(toml, encoding="utf-8")
    config.forget()
    try:
        document = plan if isinstance(plan, dict) else read_document(Path(plan).read_bytes()).value
        modules = [module if isinstance(module, str) else module.__name__ for module in tools]
        declared = CatalogSettings.from_file()
        stand_ins = _scripted_models(document, answers, declared) if answers else ()
        # `toml` may be the real file, whose webhooks and notices lead to real people.
        with _variables_set(added_variables(declared.python.env)), mock.patch("plangate.notices.outbox.add"):
            python = InProcessTools(modules, home(), declared.secret_names())
            with registry.using(registry.Catalog(python, declared, stand_ins)):
                check_tool_facts()
                return approve_and_run(document, input or {}, confirm or {}, seconds)
    except Refusal as refusal:
        issues = [f"\n{it['code']}: {it['message']} {it['fix']}" for it in refusal.details.get("issues", ())]
        raise AssertionError(f"{refusal.code}: {refusal.message} {refusal.fix}{''.join(issues)}") from None


def _variables_set(variables: dict[str, str]) -> AbstractContextManager[object]:
    return mock.patch.dict(os.environ, variables) if variables else nullcontext()


@cache
def _set_up_throwaway_store() -> None:
    if settings.configured:
        raise RuntimeError(f"Django is already configured. {ONE_DJANGO}.")
    folder = tempfile.mkdtemp(prefix="plangate-testing-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    # Only while the settings are read, which happens once: the tools under test may use these variables themselves.
    with mock.patch.dict(os.environ):
        use_only(PLANGATE_HOME=folder)
        config.forget()
        set_up()


def _scripted_models(document: Json, answers: Mapping[str, Json], declared: CatalogSettings) -> list[Model]:
    """Models that give these answers. Each is gated, unless the declared model that it stands in for is not."""

    def ask(ctx: CallContext, prompt: str, args: JsonObject, output: Json) -> Answer:
        problem = Schema(output).problem(answers[ctx.node]) if ctx.node in answers else "there is none"
        if problem:
            raise CallFailed(f"`answers` has no valid answer for `{ctx.node}`: {problem}.", "model_failed")
        return Answer(answers[ctx.node], {"model": "scripted"})

    nodes = parse_document(document).nodes.values()
    names = {"scripted"} | {str(node["model"]) for node in nodes if isinstance(node, dict) and node.get("model")}
    ungated = {name for name, model in declared.models.items() if not model.gated}
    if any(declared.models[name].default or len(declared.models) == 1 for name in ungated):
        ungated.add("scripted")
    facts = [ModelFacts(name, "scripted", "answers", name == "scripted") for name in names]
    return [Model(each, ask, gated=each.name not in ungated) for each in facts]
