"""Reading a file as `load` does, without a node."""

from datetime import UTC, datetime

from tickplant.tuples.convert import to_dicts
from tickplant.tuples.files import reading
from tickplant.tuples.files.settings import Settings
from tickplant.tuples.files.source import Source

_SETTINGS = ("key", "columns", "time", "time_format", "tz", "decimal_comma", "types", "encoding")


def read(path, content=None, **given):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    settings = Settings.of(**dict.fromkeys(_SETTINGS) | given)
    with reading.scratch() as stack:
        contents = reading.read(Source(path, settings.encoding, stack), settings, None, stack, lambda *_: None)
        return [row for batch in contents.batches() for row in to_dicts(batch, contents.fields)]


def ns(text, format_=None):
    moment = datetime.strptime(text, format_) if format_ else datetime.fromisoformat(text)
    return int(moment.replace(tzinfo=UTC, microsecond=0).timestamp()) * 10**9 + moment.microsecond * 1000
