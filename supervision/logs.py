"""Logging in a node's processes. They share standard error, so every line says whose it is."""

import json
import logging
import sys
import threading
import time
from collections.abc import Iterable
from urllib.parse import quote

from tickplant.transport.server import TRACE
from tickplant.tuples.errors import DefinitionError, suggest

LEVELS = {
    "off": logging.CRITICAL + 1,
    "error": logging.ERROR,
    "warning": logging.WARNING,
    "info": logging.INFO,
    "debug": logging.DEBUG,
    "trace": TRACE,
}

_secrets: list[str] = []


def parse_level(level: str) -> str:
    name = "warning" if str(level).lower() == "warn" else str(level).lower()
    if name not in LEVELS:
        raise DefinitionError(f"there is no log level {level!r}{suggest(level, LEVELS)}")
    return name


def keep_secret(texts: Iterable[str]) -> None:
    """Also as `repr`, JSON and a URL spell them. The longest go first, since one may hold another."""
    spellings = {each for text in texts for each in (text, repr(text)[1:-1], json.dumps(text)[1:-1], quote(text, ""))}
    _secrets[:] = sorted(filter(None, spellings), key=len, reverse=True)


def without_secrets(text: str) -> str:
    for secret in _secrets:
        text = text.replace(secret, "***")
    return text


class _ActorFormatter(logging.Formatter):
    def __init__(self, actor: str) -> None:
        super().__init__()
        self._actor = actor

    def format(self, record: logging.LogRecord) -> str:
        stamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created))
        prefix = (
            f"{stamp}.{int(record.msecs):03}Z {record.levelname:<7} {getattr(record, 'tickplant_actor', self._actor)} "
        )
        return "\n".join(prefix + line for line in without_secrets(super().format(record)).splitlines() or [""])


def log_as(actor: str, level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_ActorFormatter(actor))
    logging.addLevelName(TRACE, "TRACE")
    logging.basicConfig(handlers=[handler], level=LEVELS[level], force=True)
    logging.captureWarnings(True)
    threading.excepthook = _log_thread_failure


def _log_thread_failure(failure: threading.ExceptHookArgs) -> None:
    if failure.exc_type is not SystemExit:
        logging.getLogger(__name__).error("a thread failed", exc_info=failure.exc_value)
