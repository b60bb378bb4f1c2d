"""The loader's messages spell settings as its command's options."""

import re


def as_settings(message: str) -> str:
    message = message.replace("--no-decimal-comma", "decimal-comma = false").replace("pass --", "set --")
    message = message.replace("--decimal-comma", "decimal-comma = true")
    return re.sub(r"--(time-format|time|tz|columns|encoding)\b", r"`\1`", message)
