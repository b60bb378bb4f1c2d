"""What an adapter declares, and the checks of its settings and ports."""

# By type. A simulation has no ports, and is not among them.
ADAPTERS: dict[str, str] = {
    "fix": "tickplant.actors.fix.adapter:FixAdapter",
    "fx": "tickplant.actors.fx.adapter:FxAdapter",
}
