"""An issue: something wrong or risky in a plan, with a fix for the model or person who must act on it."""

from typing import Literal, Self

import msgspec

from plangate.common.jsontext import Path


class Issue(msgspec.Struct, frozen=True, dict=True):
    code: str
    severity: Literal["blocking", "advisory"]
    message: str
    fix: str
    node: str | None = None
    edge: str | None = None

    @property
    def within(self) -> Path:
        """The path to the problem inside its node or edge, or else inside the document. It is not in the issue's
        JSON."""
        path: Path = vars(self).get("within", ())
        return path

    def at(self, *path: str | int) -> Self:
        """Sets `within`, and returns the issue."""
        vars(self)["within"] = path
        return self


def blocking(code: str, message: str, fix: str, node: str | None = None, edge: str | None = None) -> Issue:
    return Issue(code, "blocking", message, fix, node, edge)


def advisory(code: str, message: str, fix: str, node: str | None = None, edge: str | None = None) -> Issue:
    return Issue(code, "advisory", message, fix, node, edge)
