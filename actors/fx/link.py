"""All that the adapter knows of its pricing engine."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Protocol

from tickplant.actors.fx.symbols import Symbol

# By the names in updates.FIELDS. Points are in pips. What the engine did not send is left out.
Update = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Subscription:
    id: str
    text: str
    symbol: Symbol
    pip: Decimal


class Listener(Protocol):
    def on_update(self, subscription: Subscription, update: Update) -> None: ...

    def on_error(self, subscription_id: str, code: int, text: str) -> None:
        """The engine has refused a subscription, or ended it."""

    def on_exception(self, text: str) -> None: ...


class Link(Protocol):
    """Made in the adapter's `connect`. It calls the adapter's `connected`, `receive` and `lose`."""

    def subscribe(self, subscription: Subscription) -> None: ...

    def unsubscribe(self, subscription: Subscription) -> None: ...

    def read(self, message: Any) -> None:
        """Tells its listener of a message that it gave to `receive`. Raises ValueError if that is malformed."""

    def close(self) -> None: ...
