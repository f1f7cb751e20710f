"""`plangate demo`."""

import tempfile

import typer

from plangate.cli.commands.serve import DEFAULT_PORT, Port, prepare_process

_WELCOME = """\
The Plangate demo is at {url}

  Sign in as  approver  (or admin, auditor, author)
  Password    {password}

  refund-1042    waits for review. Approve it and run it, then look in the outbox.
  refund-1043    waits too, and its title sounds harmless. See what it would really refund.
  return-1038    failed after its refund. As admin: clone it, keep the refund, and correct the SKU.
  teapot-delay   has completed.
  cancel-unpaid  is a draft with blocking issues.

  The shop    {shop}
  An agent    PLANGATE_URL={url} PLANGATE_TOKEN={token}

Ctrl-C stops the demo and deletes its data."""


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(port: Port = DEFAULT_PORT) -> None:
    """Try Plangate on a sample shop, apart from any real data."""
    from plangate.common.environment import use_only

    with tempfile.TemporaryDirectory(prefix="plangate-demo-") as home:
        use_only(PLANGATE_HOME=home, PLANGATE_TOOLS="plangate.demo.shop", PLANGATE_LOG_LEVEL="warning")
        _serve(port)


def _serve(port: int) -> None:
    prepare_process()
    from plangate.demo import samples, shop
    from plangate.site.celery import EmbeddedWorker
    from plangate.site.processes import running
    from plangate.site.web import Web

    server = Web(port)
    shop.open_shop()
    accounts = samples.add_accounts()
    with running(EmbeddedWorker(), server):
        samples.add_plans(accounts)
        print(
            _WELCOME.format(url=server.url, password=accounts.password, token=accounts.token, shop=shop.folder()),
            flush=True,
        )
