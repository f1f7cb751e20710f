"""Validates CELERY_BROKER_URL. Left to itself, Kombu retries a malformed URL for ever and checks no certificate."""

import ssl
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import SplitResult, parse_qsl, urlencode, urlsplit

_PLAIN_SCHEMES = ("redis", "redis+socket", "amqp")
_TLS_SCHEMES = ("rediss", "amqps")
_PLAIN_OPTIONS = ("credential_provider", "heartbeat", "login_method", "virtual_host")
_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_TLS_OPTIONS = (*_TLS_FILES, "ssl_cert_reqs", "ssl_check_hostname")


class Broker(NamedTuple):
    url: str
    """The URL without its TLS options, since Kombu would let those replace all of `tls`."""
    tls: dict[str, Any] | None = None


def parse(text: str) -> Broker:
    """Raises a ValueError that says what is wrong, and quotes nothing that could be part of a password."""
    first, *fallbacks = brokers = [_parse_one(url) for url in text.split(";")]
    if fallbacks and any(broker.tls for broker in brokers):
        raise ValueError("with TLS it must name one broker, whose certificate is checked")
    return Broker(text) if fallbacks else first


def _parse_one(text: str) -> Broker:
    url = _split(text)
    options = dict(parse_qsl(url.query))
    allowed = _PLAIN_OPTIONS + (_TLS_OPTIONS if url.scheme in _TLS_SCHEMES else ())
    if options.keys() - allowed:
        raise ValueError(f"{url.scheme}:// takes no options but {', '.join(allowed)}")
    if not options.get("heartbeat", "0").isdecimal():
        raise ValueError("heartbeat must be a whole number of seconds")
    if url.scheme.startswith("redis"):
        is_socket = url.scheme == "redis+socket"
        if is_socket and (url.hostname or not url.path):
            raise ValueError("it must give the socket's whole path, as in redis+socket:///run/redis.sock")
        database = options.get("virtual_host", "" if is_socket else url.path.removeprefix("/"))
        if database and not database.isdecimal():
            raise ValueError("a Redis database is a number, as in redis://localhost:6379/0")
    if url.scheme in _PLAIN_SCHEMES:
        return Broker(text)
    query = urlencode({name: value for name, value in options.items() if name in _PLAIN_OPTIONS})
    return Broker(f"{url.scheme}://{url.netloc}{url.path}?{query}".removesuffix("?"), _tls(url, options))


def _split(text: str) -> SplitResult:
    if not text.startswith(tuple(f"{scheme}://" for scheme in _PLAIN_SCHEMES + _TLS_SCHEMES)):
        raise ValueError("it must begin with redis://, rediss://, redis+socket://, amqp:// or amqps://")
    try:
        url = urlsplit(text)
        if url.port != 0 and not url.fragment and not any(map(str.isspace, text)):
            return url
    except ValueError:
        pass
    raise ValueError("its host or port can't be read; percent-encode any odd characters in the password")


def _tls(url: SplitResult, options: dict[str, str]) -> dict[str, Any]:
    files = {name: options[name] for name in _TLS_FILES if name in options}
    for name, path in files.items():
        if not Path(path).is_file():
            raise ValueError(f"{name} names no file")
    requirement = options.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    if requirement not in ("required", "optional", "none"):  # to a client, optional is the same as required
        raise ValueError("ssl_cert_reqs must be required or none")
    mode = ssl.CERT_NONE if requirement == "none" else ssl.CERT_REQUIRED
    checks_name = mode == ssl.CERT_REQUIRED and options.get("ssl_check_hostname", "").lower() != "false"
    if url.scheme == "rediss":
        return files | {"ssl_cert_reqs": mode, "ssl_check_hostname": checks_name}
    # The AMQP client has other names for the same things, and checks a host's name only when it is given one.
    name_to_check = {"server_hostname": url.hostname or "localhost"} if checks_name else {}
    return {name.removeprefix("ssl_"): path for name, path in files.items()} | {"cert_reqs": mode} | name_to_check
