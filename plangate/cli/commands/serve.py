"""The commands that keep running."""

from typing import Annotated

import typer

from plangate.common.limits import DEFAULT_CONCURRENCY

Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")]
Concurrency = Annotated[int, typer.Option(min=1, max=10_000, help="The most runs to drive at once.")]
DEFAULT_PORT = 8000

_FIRST_STEPS = """
There is no admin yet. In another terminal, with the same settings, add yourself and your agent:

    plangate user add NAME --role admin --role approver
    plangate agent add AGENT --owner NAME

Nobody may approve the plans of their own agent. If you work alone, put this in {config} and restart:

    [policy]
    allow_self_approval = true
"""


def register(app: typer.Typer) -> None:
    for command in (serve, web, worker):
        app.command()(command)


def prepare_process() -> None:
    """Loads the tools, the database and the settings. The tools come first, so that they load while Django does."""
    from plangate.catalog.registry import start_python_tools

    start_python_tools()
    from plangate.site.startup import set_up

    set_up()
    from plangate.site.processes import prepare

    prepare()


def _queue_names(text: str) -> set[str]:
    from pydantic import TypeAdapter, ValidationError

    from plangate.catalog.settings import QueueName

    try:
        return TypeAdapter(set[QueueName]).validate_python([name.strip() for name in text.split(",")])
    except ValidationError as error:
        raise typer.BadParameter(f"{error.errors()[0]['input']!r} is no queue's name.", param_hint="--queues") from None


def _greet(url: str) -> None:
    from plangate.accounts.services import admins
    from plangate.common.environment import home

    print(f"Plangate is at {url}, with its data in {home()}", flush=True)
    if not admins():
        print(_FIRST_STEPS.format(config=home() / "plangate.toml"), flush=True)


def serve(port: Port = DEFAULT_PORT, concurrency: Concurrency = DEFAULT_CONCURRENCY) -> None:
    """Run the web server and a worker in one process, on 127.0.0.1."""
    prepare_process()
    from plangate.site.celery import EmbeddedWorker
    from plangate.site.processes import prepare_for_requests, running
    from plangate.site.web import Web

    prepare_for_requests()
    server = Web(port)
    with running(EmbeddedWorker(concurrency), server):
        _greet(server.url)


def web(
    port: Port = DEFAULT_PORT,
    host: Annotated[str, typer.Option(help="The IP address to listen on.")] = "127.0.0.1",
) -> None:
    """Run the console and the API, and leave runs to `plangate worker`."""
    prepare_process()
    from plangate.site.processes import prepare_for_requests, running
    from plangate.site.web import Web

    prepare_for_requests()
    server = Web(port, host)
    with running(server):
        _greet(server.url)


def worker(
    concurrency: Concurrency = DEFAULT_CONCURRENCY,
    queues: Annotated[str, typer.Option(help="The queues to serve, with commas between them.")] = "plangate",
) -> None:
    """Drive runs, and take over those of workers that died."""
    names = _queue_names(queues)
    prepare_process()
    from plangate.site.celery import EmbeddedWorker
    from plangate.site.processes import running

    with running(EmbeddedWorker(concurrency, names)):
        print("The worker is ready.", flush=True)
