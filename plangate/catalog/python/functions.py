"""Tools that are Python functions, marked by `@tool` in the operator's modules."""

import contextvars
import dataclasses
import decimal
import importlib
import inspect
import logging
import os
import pkgutil
import sys
import traceback
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from pathlib import Path
from types import AsyncGeneratorType, CoroutineType, GeneratorType, ModuleType
from typing import Any, NoReturn

from msgspec.structs import replace

from plangate.catalog.core.facts import EFFECTS, ToolFacts
from plangate.catalog.entries import FixedTools, Resolver, Tool
from plangate.catalog.loop import BackgroundLoop
from plangate.catalog.python.hints import Parameters
from plangate.catalog.secrets import Masker, masked
from plangate.common.errors import Refusal
from plangate.common.schemas import Schema
from plangate.toolkit import MARK, MARKED_IN, CallContext, Declaration

logger = logging.getLogger(__name__)

_Wrapper = Callable[[Coroutine[Any, Any, object]], Coroutine[Any, Any, object]]

# One loop for all, so that a client which a module made once can be used by every call.
_loop = BackgroundLoop("async-tools")


class LocalTools(FixedTools):
    """Imports the modules into this process. That is a tool process, or the test of a tool's author."""

    def __init__(
        self,
        module_names: Iterable[str],
        home: Path,
        secret_names: Iterable[str] = (),
        around_async: _Wrapper = lambda call: call,
    ) -> None:
        """`around_async` wraps the coroutine of each call of an `async` tool."""
        # At the end of the path, so that a stray file in either folder can't stand in for a library.
        sys.path += [folder for folder in (str(Path.cwd()), str(home)) if folder not in sys.path]
        try:
            modules = [_imported(name, home) for name in module_names]
        except Refusal as refusal:
            raise Refusal(refusal.code, Masker(secret_names)(refusal.message), refusal.fix) from None
        self.mask = Masker(secret_names)  # only now, since a module may set some as it loads
        marked = {
            id(value): value
            for module in modules
            for value in vars(module).values()
            if isinstance(inspect.getattr_static(value, MARK, None), Declaration)
        }
        super().__init__([_adapted(function, self.mask, around_async) for function in marked.values()])
        self._resolvers: dict[str, Resolver] = {}
        for name, module_name in MARKED_IN.copy().items():
            if name not in self.listing.tools and sys.modules.get(module_name) in modules:
                logger.warning(
                    "The tool `%s` is not offered, since `%s` does not have its function at the top level. A decorator "
                    "such as Celery's `task` may have replaced it. Put @tool on a plain function of its own.",
                    name,
                    module_name,
                )

    def wait_until_loaded(self) -> None:
        """They are loaded already."""

    def resolver(self, reference: str) -> Resolver:
        """The artifact resolver that a `module:name` makes."""
        if reference not in self._resolvers:
            try:
                self._resolvers.setdefault(reference, pkgutil.resolve_name(reference)())
            except Exception as error:
                raise RuntimeError(f"{type(error).__name__}: {error}") from error
        return self._resolvers[reference]


def _imported(name: str, home: Path) -> ModuleType:
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        raise Refusal(
            "invalid_setting",
            f"PLANGATE_TOOLS: the module `{name}` does not import. {type(error).__name__}: {error}{place}.",
            f"Correct the module. Name it as `import` would, and keep it in the working directory or in {home}.",
        ) from None


def _adapted(function: Callable[..., Any], mask: Masker, around_async: _Wrapper) -> Tool:
    declared: Declaration = getattr(function, MARK)
    target = f"{function.__module__}:{getattr(function, '__qualname__', declared.name)}"
    _check_declaration(declared, target)
    try:
        parameters = Parameters(function)
        Schema(parameters.schema)
    except Exception as error:  # Evaluating a hint runs the operator's code.
        cause = str(error).partition("\n")[0].partition(". Set `arbitrary")[0].rstrip(".")
        raise Refusal(
            "invalid_setting",
            f"The hints of the tool `{declared.name}` ({target}) give no schema: {cause}.",
            "Give each parameter a name, and a JSON type, a date, an enum, a pydantic model or `Artifact`.",
        ) from None

    # A module can set these only for the thread that imports it.
    decimals = decimal.getcontext().copy()
    has_own_decimals = (decimals.prec, decimals.rounding) != (28, decimal.ROUND_HALF_EVEN)

    def call(ctx: CallContext, args: dict[str, Any]) -> object:
        if has_own_decimals:
            decimal.setcontext(decimals.copy())
        arguments = parameters.convert(args)
        if parameters.context:
            arguments[parameters.context] = ctx
        result = function(**arguments)
        if isinstance(result, GeneratorType):
            return list(result)
        if isinstance(result, AsyncGeneratorType):
            result = _drained(result)
        return _loop.submit(around_async(result)).result() if isinstance(result, CoroutineType) else result

    def invoke(ctx: CallContext, args: dict[str, Any]) -> object:
        pid = os.getpid()
        try:
            # With context variables of its own, a call can't leave its tenant or time zone to the next.
            return contextvars.Context().run(call, ctx, args)
        finally:
            if os.getpid() != pid:
                _end_forked_process(sys.exception())

    # A default may be a secret, and the schema is shown to agents and frozen into plans.
    schema = masked(parameters.schema, mask)
    facts = ToolFacts(declared.name, schema, declared.effect, declared.replay_safe, declared.version, target)
    facts = facts.with_declared(declared)
    in_format_1 = replace(facts, args_schema=parameters.format_1_schema)
    tool = Tool(facts, inspect.getdoc(function) or "", invoke, declared.idempotency_hours, gated=declared.gated)
    if facts == in_format_1:
        return tool
    return dataclasses.replace(tool, facts=replace(facts, format=2), facts_in_format_1=in_format_1)


def _end_forked_process(error: BaseException | None) -> NoReturn:
    """Ends a process that a tool forked and that has left its function. It would answer the call a second time."""
    status = error.code if isinstance(error, SystemExit) else error
    try:
        if isinstance(status, BaseException):
            logger.error("A process that a tool forked has failed.", exc_info=status)
    finally:
        os._exit(status if isinstance(status, int) else int(status is not None))


async def _drained(items: AsyncIterator[object]) -> list[object]:
    return [item async for item in items]


def _check_declaration(declared: Declaration, target: str) -> None:
    """Refuses a `@tool` with wrong types. Otherwise `replay_safe="no"` would count as true."""
    for holds, rule in (
        (isinstance(declared.name, str) and declared.name, "`name` is a string"),
        (declared.effect in EFFECTS, f"`effect` is one of {', '.join(EFFECTS)}"),
        (isinstance(declared.replay_safe, bool), "`replay_safe` is True or False"),
        (isinstance(declared.version, str), "`version` is a string"),
        (isinstance(hours := declared.idempotency_hours, int | float) and hours > 0, "`idempotency_hours` is above 0"),
        (isinstance(declared.gated, bool), "`gated` is True or False"),
        (declared.gated or declared.effect == "read", "only a `read` tool can be ungated"),
        (_is_text_or_none(declared.says), "`says` is a string that is not blank"),
        (_is_text_or_none(declared.amount), '`amount` is an expression in a string, such as "cents / 100"'),
        (_is_text_or_none(declared.unit), "`unit` is a string that is not blank"),
        (bool(declared.amount) == bool(declared.unit), "`amount` and `unit` go together"),
    ):
        if not holds:
            raise Refusal("invalid_setting", f"The @tool of {target} is wrong: {rule}.", "Correct the decorator.")


def _is_text_or_none(value: object) -> bool:
    return value is None or (isinstance(value, str) and bool(value.strip()))
