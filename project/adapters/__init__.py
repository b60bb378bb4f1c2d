"""What an adapter declares, and the checks of its settings and ports."""

# By type. A simulation has no ports, and is not among them.
ADAPTERS: dict[str, str] = {
    "file": "tickplant.actors.tailing.actor:FileAdapter",
    "fix": "tickplant.actors.fix.adapter:FixAdapter",
    "fix-log": "tickplant.actors.fix.log_adapter:FixLogAdapter",
    "fx": "tickplant.actors.fx.adapter:FxAdapter",
    "websocket": "tickplant.actors.websocket.actor:WebSocketAdapter",
}
