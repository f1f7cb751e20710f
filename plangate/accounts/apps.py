from django.apps import AppConfig


class AccountsConfig(AppConfig):
    name = "plangate.accounts"

    def ready(self) -> None:
        from plangate.accounts.sign_in import connect_signals

        connect_signals()
