"""`Refusal`, the error for every refused request. The API, the console, MCP and the commands each present it."""

from typing import Any

# Any other code is a conflict with the state of things: 409.
HTTP_STATUS = {
    "unauthenticated": 401,
    "forbidden": 403,
    "self_approval": 403,
    "not_found": 404,
    "no_run": 404,
    "method_not_allowed": 405,
    "erased": 410,
    "too_large": 413,
    "blocking_issues": 422,
    "invalid_document": 422,
    "invalid_input": 422,
    "invalid_request": 422,
    "quota_exceeded": 429,
    "unavailable": 503,
}


class Refusal(Exception):
    """A refused request, which changed nothing. `message` says what is wrong and where, and `fix` what to do."""

    def __init__(self, code: str, message: str, fix: str, **details: Any) -> None:
        super().__init__(message)
        self.code, self.message, self.fix, self.details = code, message, fix, details

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.code, self.message, self.fix), self.__dict__

    @property
    def status(self) -> int:
        return HTTP_STATUS.get(self.code, 409)

    def body(self) -> dict[str, Any]:
        return {"error": {"code": self.code, "message": self.message, "fix": self.fix, **self.details}}


def database_is_down() -> Refusal:
    return Refusal("unavailable", "The database does not answer.", "Try again later.")
