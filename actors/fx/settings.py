"""The FX adapter's settings."""

import re
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

from tickplant.actors.fix.settings import SessionSettings
from tickplant.actors.fx.settlement import ENGINE_ID, Tags
from tickplant.actors.fx.subscriptions import MAX_SUBSCRIPTIONS
from tickplant.actors.fx.symbols import parse_symbol
from tickplant.actors.fx.updates import FIELDS, find_name
from tickplant.tuples.errors import DefinitionError, SettingError, suggest

_ENTRIES = ("Bid", "Ask", "NearBid", "NearAsk")
_TAGS_IN_USE = {8, 9, 10, 34, 35, 49, 52, 55, 56, 146, *range(262, 272)}


@dataclass(kw_only=True)
class FxSettings(SessionSettings):
    server_name: str | None = None
    server_port: int | None = None
    # One of the project's actors, a simulated engine, in place of those two.
    server_actor: str | None = None
    warn_if_field_absent: bool = True
    symbols: list[str] = field(default_factory=list)
    holidays: Path | None = None
    pips: dict[str, float] = field(default_factory=dict)
    points_in_pips: bool = False
    tags: dict[str, int] = field(default_factory=dict)
    fields: dict[str, int | str] = field(default_factory=dict)
    sender_comp_id: str = "TICKPLANT"
    target_comp_id: str = ENGINE_ID
    host: str = field(init=False, default="127.0.0.1")
    port: int = field(init=False, default=1)

    def __post_init__(self) -> None:
        if self.server_actor is None:
            if missing := [name for name in ("server_name", "server_port") if getattr(self, name) in (None, "")]:
                raise SettingError(f"it needs {' and '.join(missing).replace('_', '-')}, to reach its pricing engine")
            self.host, self.port = self.server_name or "", self.server_port or 0
            if not 0 < self.port < 65536:
                raise SettingError("server-port is from 1 to 65535", "server_port")
        elif self.server_name is not None or self.server_port is not None:
            raise SettingError("give server-actor, or server-name and server-port, but not both", "server_actor")
        super().__post_init__()
        if len(self.symbols) > MAX_SUBSCRIPTIONS:
            raise SettingError(f"one adapter takes at most {MAX_SUBSCRIPTIONS:,} symbols", "symbols")
        for at, symbol in enumerate(self.symbols):
            try:
                parse_symbol(symbol)
            except DefinitionError as error:
                raise SettingError(str(error), "symbols", at) from None
        self.pip_sizes(), self.tag_numbers(), self.sources()

    def pip_sizes(self) -> dict[str, Decimal]:
        sizes = {pair.upper(): Decimal(repr(size)).normalize() for pair, size in self.pips.items()}
        for pair, size in sizes.items():
            if not (re.fullmatch("[A-Z]{6}", pair) and size.as_tuple()[:2] == (0, (1,)) and abs(size.adjusted()) < 10):
                raise SettingError("pips gives each pair a power of ten, as in pips { USDHUF = 0.01 }", "pips")
        return sizes

    def tag_numbers(self) -> Tags:
        for name in self.tags:
            if find_name(name, Tags._fields) is None:
                raise SettingError(f"tags has no {name!r}{suggest(name, Tags._fields)}", "tags", name)
        tags = Tags(**{str(find_name(name, Tags._fields)): tag for name, tag in self.tags.items()})
        if len(set(tags) - _TAGS_IN_USE) < len(tags) or not 0 < min(tags) <= max(tags) < 10**9:
            raise SettingError("each of tags is a positive number that no other field of the messages has", "tags")
        return tags

    def sources(self) -> dict[str, str]:
        return {name: _source(name, str(given)) for name, given in self.fields.items()}

    def extra_tags(self) -> list[str]:
        return [source for source in self.sources().values() if source not in FIELDS]


def _source(name: str, given: str) -> str:
    entry, dot, tag = given.rpartition(".")
    if re.fullmatch("[1-9][0-9]{0,8}", tag) and (not dot or find_name(entry, _ENTRIES)):
        return f"{find_name(entry, _ENTRIES) or ''}{dot}{tag}"
    if found := find_name(given):
        return found
    reason = f"{given!r} is not an Update field, a tag such as 58, or an entry's tag such as Bid.282"
    raise SettingError(reason + suggest(given, FIELDS), "fields", name)
