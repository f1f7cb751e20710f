"""The version of a plan that its page showed, as the page writes it into its forms and links."""

from typing import NamedTuple

from django.http import QueryDict

from plangate.console.submissions import number_in


class Seen(NamedTuple):
    revision: int
    digest: str
    preview: str = ""
    """The id of the preview whose calls were on the page, if any."""

    @classmethod
    def in_form(cls, form: QueryDict, name: str = "seen") -> "Seen":
        _, digest, preview, *_ = [*form.get(name, "").split("-"), "", ""]
        return cls(number_in(form, name), digest, preview)

    def __str__(self) -> str:
        return f"{self.revision}-{self.digest}-{self.preview}".rstrip("-")
