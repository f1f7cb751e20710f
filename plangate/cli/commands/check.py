"""`plangate check` and `plangate schema`: help with writing a plan, with no server."""

from typing import Annotated, Any, BinaryIO

import typer

from plangate.common.errors import Refusal

SourceFile = Annotated[typer.FileBinaryRead, typer.Argument(help="A plan in YAML or JSON, or - for standard input.")]


def register(app: typer.Typer) -> None:
    app.command()(check)
    app.command()(schema)


def check(
    file: SourceFile,
    as_json: Annotated[bool, typer.Option("--json", help="Print the issues as JSON.")] = False,
) -> None:
    """Run the freeze checks against this machine's catalog. Exits with 1 on a blocking issue."""
    from plangate.common import jsontext
    from plangate.common.wording import one_line

    issues = _issues(file)
    blocking = sum(issue["severity"] == "blocking" for issue in issues)
    if as_json:
        typer.echo(jsontext.encode({"issues": issues}))
    else:
        name = one_line(file.name)
        for issue in issues:
            label = typer.style(issue["severity"], fg="red" if issue["severity"] == "blocking" else "yellow")
            typer.echo(f"{name}:{issue['line']}:{issue['column']}: {label} {issue['code']}: {issue['message']}")
            typer.echo(f"    {issue['fix']}")
        typer.echo(f"{blocking} blocking, {len(issues) - blocking} advisory." if issues else f"{name}: no issues.")
    raise typer.Exit(1 if blocking else 0)


def _issues(file: BinaryIO) -> list[dict[str, Any]]:
    """The file's issues with their lines, in order. A file that can't be read as a plan has one, which says why."""
    from msgspec.structs import asdict

    from plangate.catalog.registry import catalog
    from plangate.plans.core.fold import fold_document
    from plangate.plans.core.issues import blocking
    from plangate.plans.core.reading import read_document
    from plangate.plans.policy import issues_of_unsaved
    from plangate.plans.startup_checks import check_tool_facts

    check_tool_facts()
    try:
        source = read_document(file)
        folded = fold_document(source.document())
    except Refusal as refusal:
        line, column = refusal.details.get("line", 1), refusal.details.get("column", 1)
        message = refusal.message.removeprefix(f"Line {line}, column {column}: ")
        placed = [((line, column), blocking(refusal.code, message, refusal.fix))]
    else:
        found = [*issues_of_unsaved(folded, catalog().facts()), *source.issues]
        placed = sorted(((source.position_of(issue), issue) for issue in found), key=lambda pair: pair[0])
    return [asdict(issue) | {"line": line, "column": column} for (line, column), issue in placed]


def schema() -> None:
    """Print the JSON Schema of a plan document, for editors and structured output."""
    import json

    from plangate.plans.core.schema import document_schema

    typer.echo(json.dumps(document_schema(), indent=2, ensure_ascii=False).encode())
