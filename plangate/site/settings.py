"""Django's settings. Operators set environment variables and `plangate.toml`, never this file."""

from pathlib import Path
from urllib.parse import urlsplit

from django.http.request import split_domain_port

from plangate.common.environment import environment, home
from plangate.common.keys import django_secret
from plangate.common.limits import REQUEST
from plangate.site.database import database_settings

PACKAGE = Path(__file__).parent.parent

SECRET_KEY = django_secret()
DEBUG = False
ROOT_URLCONF = "plangate.site.urls"
CSRF_FAILURE_VIEW = "plangate.console.errors.csrf_failure"
DATA_UPLOAD_MAX_MEMORY_SIZE = REQUEST.most
LOGGING_CONFIG = None  # see logs.py

# Where people reach Plangate decides everything about hosts, cookies and proxies.
_public = urlsplit(environment().public_url)
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]"]
# Plangate can't speak for other hosts under its domain, so HSTS covers no subdomain and asks for no preloading.
SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
if _public.netloc:
    ALLOWED_HOSTS += [split_domain_port(_public.netloc)[0]]
    CSRF_TRUSTED_ORIGINS = [_public.geturl()]
else:
    # Without a public URL only this machine is served, and the checks that ask for HTTPS don't apply.
    SILENCED_SYSTEM_CHECKS += ["security.W004", "security.W008", "security.W012", "security.W016"]
if _public.scheme == "https":
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_SSL_HOST = _public.netloc
    SECURE_HSTS_SECONDS = 365 * 24 * 60 * 60
    ALLAUTH_TRUSTED_PROXY_COUNT = environment().proxies

INSTALLED_APPS = [
    "plangate.accounts",
    "plangate.plans",
    "plangate.runs",
    "plangate.review",
    "plangate.routines",
    "plangate.calls",
    "plangate.audit",
    "plangate.notices",
    "plangate.console",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "django_htmx",
    "ninja",
]

MIDDLEWARE = [
    "plangate.site.monitoring.monitoring",
    "django.middleware.security.SecurityMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "plangate.console.middleware.ConsoleMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [PACKAGE / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]

DATABASES = {"default": database_settings(environment().database_url, home())}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False

STATIC_URL = "/static/"
STATICFILES_DIRS = [PACKAGE / "static"]

STORAGES = {
    "default": {
        "BACKEND": "django.core.files.storage.FileSystemStorage",
        "OPTIONS": {
            "location": home() / "artifacts",
            "file_permissions_mode": 0o600,
            "directory_permissions_mode": 0o700,
        },
    },
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}

AUTH_USER_MODEL = "accounts.Account"
AUTHENTICATION_BACKENDS = ["plangate.accounts.sign_in.PeopleBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.NumericPasswordValidator"},
]
LOGIN_REDIRECT_URL = "/"
ACCOUNT_ADAPTER = "plangate.accounts.sign_in.AccountAdapter"
ACCOUNT_EMAIL_VERIFICATION = "none"
SOCIALACCOUNT_ADAPTER = "plangate.accounts.single_sign_on.SocialAdapter"
MFA_TOTP_ISSUER = "Plangate"
MFA_ADAPTER = "plangate.accounts.sign_in.SecondFactorAdapter"
MFA_FORMS = {"activate_totp": "plangate.accounts.sign_in.ActivateAuthenticatorForm"}
# allauth counts sign-in attempts in the default cache, so every web process must share it.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "plangate_cache",
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    }
}
