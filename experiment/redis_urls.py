"""Which Redis servers a run uses, and their password. No message here repeats a URL that may hold a secret."""

import os
from typing import Any
from urllib.parse import urlsplit

from reverie.experiment.errors import UsageError

URLS_VARIABLE, PASSWORD_VARIABLE = "REVERIE_REDIS_URLS", "REVERIE_REDIS_PASSWORD"


def _check(url: Any, source: str) -> None:
    try:
        parts = urlsplit(url if isinstance(url, str) else "")
        if parts.password is not None or "password" in parts.query:
            raise UsageError(f"{source} must not hold a password: put it in {PASSWORD_VARIABLE}")
        database = parts.path.removeprefix("/") or "0"
        is_sound = parts.scheme in ("redis", "rediss") and parts.hostname and parts.port != 0 and database.isdecimal()
    except UsageError:
        raise
    except ValueError:
        is_sound = False
    if not is_sound or parts.query or parts.fragment:
        raise UsageError(f"{source} takes URLs of the form redis://host:port or rediss://user@host:port/database")


def parse(value: Any, source: str = "replay.redis_urls") -> list[str] | None:
    """A list of URLs, or text with commas between them."""
    if value is None:
        return None
    urls = value.replace(",", " ").split() if isinstance(value, str) else value
    for url in urls if isinstance(urls, list | tuple) else [None]:
        _check(url, source)
    return list(urls)


def in_use(setting: list[str] | None) -> list[str]:
    return setting if setting is not None else parse(os.environ.get(URLS_VARIABLE), URLS_VARIABLE) or []


def password() -> str | None:
    return os.environ.get(PASSWORD_VARIABLE) or None
