"""Read settings from environment variables, with errors that name the variable."""

import os
import secrets
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, parse_qsl, urlencode, urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured
from platformdirs import user_data_path

_DEFAULT_URL = "http://127.0.0.1:8000"
# `serve` notes its address here, so that `adduser` prints links that work.
ADDRESS_FILE = "address"


def home() -> Path:
    return Path(os.environ.get("REVBENCH_HOME") or user_data_path("revbench")).expanduser().absolute()


def site_url(folder: Path) -> SplitResult:
    address = os.environ.get("REVBENCH_URL", "").strip()
    if not address:
        with suppress(OSError):
            address = (folder / ADDRESS_FILE).read_text().strip()
    with suppress(ValueError):
        url = urlsplit((address or _DEFAULT_URL).rstrip("/").lower())
        if url.scheme in ("http", "https") and url.hostname and not (url.path or url.query or url.username):
            # Browsers leave a default port out of the origin that CSRF checks compare.
            default_port = url.port == {"http": 80, "https": 443}[url.scheme]
            return url._replace(netloc=url.netloc.rpartition(":")[0]) if default_port else url
    raise ImproperlyConfigured(f"REVBENCH_URL must be like https://bench.example.org, with no path. It is {address!r}.")


@cache
def secret_key(folder: Path) -> str:
    """Return the configured key, or one that is generated once. Return "" if the folder cannot be written."""
    if key := os.environ.get("REVBENCH_SECRET_KEY"):
        return key
    path = folder / "secret_key"
    try:
        if not path.exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=folder) as draft, suppress(FileExistsError):
                draft.write(secrets.token_urlsafe(50))
                draft.flush()
                os.link(draft.name, path)  # If two first starts race, one wins and both read its whole key.
        return path.read_text().strip()
    except OSError:
        return ""


def database(folder: Path) -> dict[str, Any]:
    config: dict[str, Any] = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": str(folder / "revbench.sqlite3"),
    }
    if url := os.environ.get("DATABASE_URL"):
        if url.partition("://")[0] not in ("postgres", "postgresql", "sqlite"):
            raise ImproperlyConfigured("DATABASE_URL must start with postgresql:// or sqlite://.")
        try:
            config = environ.Env.db_url_config(url)
        except ValueError:
            raise ImproperlyConfigured("DATABASE_URL is malformed. Percent-encode its password.") from None
    if config["ENGINE"].endswith("sqlite3"):
        # IMMEDIATE makes writers queue instead of failing, and FULL keeps an answer through a power cut.
        pragmas = "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL"
        return config | {"OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 20, "init_command": pragmas}}
    # The pool soon gives up on a server that is down, so that the first request after a restart connects.
    options = {"pool": {"min_size": 1, "max_size": 32, "timeout": 4, "reconnect_timeout": 2}, "connect_timeout": 5}
    options["prepare_threshold"] = 0  # This applies only to the statements of `trials.models.sql`.
    return config | {"CONN_HEALTH_CHECKS": True, "OPTIONS": options | config.get("OPTIONS", {})}


def redis_url() -> str | None:
    url = os.environ.get("REDIS_URL")
    if url and url.partition("://")[0] not in ("redis", "rediss"):
        raise ImproperlyConfigured("REDIS_URL must start with redis:// or rediss://.")
    return _with_certificate_checks(url) if url and url.startswith("rediss") else url or None


def _with_certificate_checks(url: str) -> str:
    """Make the TLS options explicit. Celery checks no certificate if `ssl_cert_reqs` is missing or misspelt."""
    address, _, query = url.partition("?")
    options = {"ssl_cert_reqs": "required"} | dict(parse_qsl(query))
    options["ssl_cert_reqs"] = options["ssl_cert_reqs"].lower().removeprefix("cert_")
    if options["ssl_cert_reqs"] not in ("required", "optional", "none"):
        raise ImproperlyConfigured("In REDIS_URL, ssl_cert_reqs must be required, optional or none.")
    options.setdefault("ssl_check_hostname", str(options["ssl_cert_reqs"] != "none"))
    return f"{address}?{urlencode(options)}"
