"""An adapter's ports, each of which is an ordinary stream."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from tickplant.tuples.types import Field


@dataclass(frozen=True)
class Port:
    """`key`, `time` and `symbol` are for the stream that is made if the project defines none."""

    fields: Sequence[str] | str | None
    _: KW_ONLY
    key: Sequence[str] | str = ()
    time: str | None = None
    symbol: str | None = None
    # The user may choose its fields, by defining its stream.
    is_open: bool = False
    # An input that is given its whole history at each start, in one batch.
    replays: bool = False
    # An input whose rows come with `_row` and `_committed`.
    details: bool = False


STATUS, ERRORS, GAPS = "StatusOut", "ErrorOut", "Gaps"
# Every adapter has these outputs.
STANDARD = {
    STATUS: Port("Type string, Object string, Action string, Message string, time timestamp", time="time"),
    ERRORS: Port("time timestamp, reason string, message string", time="time"),
    GAPS: Port(
        "time timestamp, reason string, since timestamp, until timestamp, symbol string, "
        "first_id long, last_id long, rows long",
        time="time",
    ),
}


def differences(declared: Sequence[Field], actual: Sequence[Field]) -> tuple[list[str], list[str]]:
    """The fields that are missing or mistyped, and those that are unexpected."""
    wanted, found = ({field.name: field.type for field in each} for each in (declared, actual))
    missing = [f"the field {name} {type_} is missing" for name, type_ in wanted.items() if name not in found]
    mistyped = [
        f"the field {name} must be {type_}, not {found[name]}"
        for name, type_ in wanted.items()
        if found.get(name, type_) != type_
    ]
    return missing + mistyped, [f"the field {name} is unexpected" for name in found if name not in wanted]
