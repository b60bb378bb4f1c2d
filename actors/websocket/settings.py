"""A WebSocket adapter's settings, laid over those of its preset."""

import json
import re
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import hocon
from websockets.exceptions import InvalidURI
from websockets.uri import parse_uri

from tickplant.actors.websocket.mapping import Condition, Route, block, steps_of
from tickplant.project.adapters.ports import STANDARD
from tickplant.project.settings import check_names
from tickplant.project.specs import blaming
from tickplant.tuples.errors import DefinitionError, SettingError, suggest

_PRESETS = ("binance", "coinbase")
_PLACEHOLDER = re.compile(r"\{(symbol|lower-symbol|channel)\}")


@dataclass
class FeedSettings:
    preset: str | None = None
    url: str | None = None
    symbols: list[str] = field(default_factory=list)
    channels: list[str] | None = None
    headers: dict[str, str] = field(default_factory=dict)
    ca_file: Path | None = None
    subscribe: list[Any] | None = None
    errors: list[Any] | None = None
    unwrap: str | None = None
    messages: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.preset is not None:
            self._take_preset(self.preset.lower())
        try:
            self.uri = parse_uri(self.url or "")
        except (InvalidURI, ValueError):
            raise SettingError("give a preset, or a url in quotes that begins with ws:// or wss://", "url") from None
        for name, value in self.headers.items():
            if not re.fullmatch(r"[-\w!#$%&'*+.^`|~]+", name, re.ASCII) or not re.fullmatch(r"[\t -~]*", value):
                raise SettingError(f"the header {name!r} must be one line of ASCII", "headers")
        if self.ca_file is not None and not self.ca_file.is_file():
            raise SettingError(f"there is no file {self.ca_file}", "ca_file")
        if not self.messages:
            raise SettingError("give a preset, or messages { PORT { fields { ... } } }", "messages")
        self.routes = {port: _route(port, given) for port, given in self.messages.items() if given is not None}
        with blaming("unwrap"):
            self.envelope = steps_of(self.unwrap) if self.unwrap else None
        with blaming("errors"):
            for each in self.errors or ():
                check_names("each of errors", block(each, "each of errors"), ["when", "has"])
            self.error_conditions = [Condition(each) for each in self.errors or ()]
        filled = self._fill(self.subscribe or [])
        self.greetings = [each if isinstance(each, str) else json.dumps(each) for each in filled]

    def _take_preset(self, name: str) -> None:
        if name not in _PRESETS:
            raise SettingError(f"there is no preset {name!r}{suggest(name, _PRESETS)}", "preset")
        preset: Any = hocon.parse(Path(__file__).with_name(f"{name}.conf").read_text()).to_object()
        for setting, value in preset.items():
            setattr(self, setting, _over(value, given) if (given := getattr(self, setting)) is not None else value)

    def _fill(self, value: Any) -> Any:
        """In a list, an item with placeholders is repeated for each symbol and channel."""
        if isinstance(value, dict):
            return {name: self._fill(each) for name, each in value.items()}
        if not isinstance(value, list):
            return value
        return [filled for each in map(self._fill, value) for filled in self._copies(each)]

    def _copies(self, item: Any) -> list[Any]:
        used = set(_PLACEHOLDER.findall(text := json.dumps(item)))
        symbols = self.symbols if used - {"channel"} else [""]
        channels = self.channels if "channel" in used else [""]
        if not symbols or not channels:
            missing = "channels" if symbols else "symbols"
            raise SettingError(f"name the {missing} to subscribe to, as in {missing} = [A, B]", missing)

        def copy(symbol: str, channel: str) -> Any:
            words = {"symbol": symbol, "lower-symbol": symbol.lower(), "channel": channel}
            return json.loads(_PLACEHOLDER.sub(lambda found: json.dumps(words[found[1]])[1:-1], text))

        return [copy(*pair) for pair in product(symbols, channels)]


def _route(port: str, given: Any) -> Route:
    try:
        if port in STANDARD:
            raise DefinitionError("every adapter has a port of that name; choose another")
        return Route(given)
    except DefinitionError as error:
        raise SettingError(f"messages.{port}: {error}", "messages", port) from None


def _over(under: Any, over: Any) -> Any:
    if not isinstance(under, dict) or not isinstance(over, dict):
        return over
    return under | {name: _over(under.get(name), each) for name, each in over.items()}
