"""What an adapter declares, and the checks of its settings and ports."""

# By type. A simulation has no ports, and is not among them.
ADAPTERS: dict[str, str] = {
    "file": "tickplant.actors.tailing.actor:FileAdapter",
    "fix": "tickplant.actors.fix.adapter:FixAdapter",
    "fx": "tickplant.actors.fx.adapter:FxAdapter",
    "websocket": "tickplant.actors.websocket.actor:WebSocketAdapter",
}
