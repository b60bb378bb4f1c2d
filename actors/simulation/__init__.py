"""Feed simulation: replayed and made-up rows, for an adapter and for `tickplant simulate`."""

from tickplant.actors.simulation.actor import SimulationActor

__all__ = ["SimulationActor"]
