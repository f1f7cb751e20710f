from django.urls import include, path

from plangate.api.root import api
from plangate.console import errors

urlpatterns = [
    path("accounts/", include("plangate.accounts.views")),
    path("api/", api.urls),
    path("", include("plangate.console.urls")),
]

handler400 = errors.bad_request
handler403 = errors.forbidden
handler404 = errors.not_found
handler500 = errors.server_error
