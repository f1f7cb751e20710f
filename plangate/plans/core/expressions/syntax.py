"""Parses an expression, and words the errors for syntax that the language lacks."""

import ast
import keyword
import re
import unicodedata
import warnings

from plangate.common.limits import EXPRESSION

_FILENAME = "<plan expression>"
# Python warns about `'\d'` on the process's own stderr, where no author would see it.
warnings.filterwarnings("ignore", module=_FILENAME)

_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_KEYWORD_AS_KEY = re.compile(rf"\.({'|'.join(keyword.kwlist)})\b")
_ALTERNATIVES: dict[type[ast.AST], tuple[str, str]] = {
    ast.Tuple: ("tuples", "Write a list: `[a, b]`."),
    ast.Set: ("sets", "Write a list: `[a, b]`. An expression needs no braces around it."),
    ast.SetComp: ("sets", "Write a list comprehension."),
    ast.DictComp: ("dict comprehensions", "Build a list of objects with a list comprehension."),
    ast.Is: ("`is`", "Use `==`, as in `x == null`."),
    ast.IsNot: ("`is not`", "Use `!=`, as in `x != null`."),
    ast.Lambda: ("lambdas", "Use a list comprehension, or `sorted(list, 'key')`."),
    ast.Starred: ("unpacking", "Join lists with `+`, and write out an object's keys."),
    ast.NamedExpr: ("assignment", "Compute the value in a `transform` node, and read it by that node's id."),
    ast.BitAnd: ("`&`", "Use `and`."),
    ast.BitOr: ("`|`", "Use `or`."),
    ast.BitXor: ("`^`", "Use `**` for a power, or `!=` between booleans."),
}
_SYNTAX_HELP = (
    "Use Python's expression syntax, with node ids as names: `order.total * 2`, `a.ok and not b.ok`, "
    "`x if c else y`, `[i.id for i in order.items]`, `f'{order.id}'`. Text needs quotes."
)


class InvalidExpression(ValueError):
    def __init__(self, message: str, fix: str = _SYNTAX_HELP) -> None:
        super().__init__(message)
        self.message, self.fix = message, fix


def too_deep() -> InvalidExpression:
    return InvalidExpression("it is nested too deeply", EXPRESSION.fix)


def unsupported(construct: type[ast.AST]) -> InvalidExpression:
    name, fix = _ALTERNATIVES.get(construct, (f"`{construct.__name__}` syntax", _SYNTAX_HELP))
    return InvalidExpression(f"expressions have no {name}", fix)


def parse(text: str) -> ast.expr:
    if len(text) > EXPRESSION.most:
        raise InvalidExpression(f"it is longer than {EXPRESSION.most:,} characters", EXPRESSION.fix)
    return _tree(text)


def look_alike_name(text: str) -> str | None:
    """A name in a valid expression that Python reads with other letters than were written.

    An approver would read one key and get another. The text is parsed again in ASCII, which keeps each name as it was
    written, since positions are wrong inside f-strings.
    """
    if unicodedata.is_normalized("NFKC", text):
        return None
    pairs = zip(_names(_tree(text)), _names(_tree(_in_ascii(text))), strict=True)
    return next((name for name, written in pairs if _in_ascii(name) != written), None)


def _in_ascii(text: str) -> str:
    return _NOT_ASCII.sub(lambda character: f"_{ord(character[0]):x}_", text)


def _names(tree: ast.expr) -> list[str]:
    nodes = (node for node in ast.walk(tree) if isinstance(node, ast.Name | ast.Attribute))
    return [node.id if isinstance(node, ast.Name) else node.attr for node in nodes]


def _tree(text: str) -> ast.expr:
    try:
        return ast.parse(text.strip(), _FILENAME, "eval").body
    except (RecursionError, MemoryError):
        raise too_deep() from None
    except SyntaxError as error:
        place = f" at character {error.offset}" if error.offset and error.lineno == 1 else ""
        raise InvalidExpression(f"{error.msg}{place}", _syntax_fix(text)) from None
    except ValueError as error:
        raise InvalidExpression(str(error)) from None


def _syntax_fix(text: str) -> str:
    if key := _KEYWORD_AS_KEY.search(text):
        return f'`{key[1]}` is a keyword: read that key as `["{key[1]}"]`.'
    if "\n" in text.strip():
        return f"Put parentheses around an expression of several lines. {_SYNTAX_HELP}"
    return _SYNTAX_HELP
