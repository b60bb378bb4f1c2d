"""Sending a subscriber's changes again, or passing over those that are lost."""

import re
from pathlib import Path
from typing import Any

from tickplant.actors.spool.copies import NO_HISTORY
from tickplant.actors.spool.logs import Log
from tickplant.actors.spool.outbox import request_redelivery
from tickplant.client.history import _to_start, _to_time
from tickplant.client.plant import Plant
from tickplant.project.spool.mapping import mapping_of
from tickplant.project.spool.settings import BEGINNING, NOW, SpoolSpec
from tickplant.project.spool.subscriptions import check_subscriber
from tickplant.tuples.errors import DefinitionError, PositionError
from tickplant.tuples.position import position_token


def redeliver(plant: Plant, spec: SpoolSpec, subscriber: str, start: Any, from_time: Any) -> None:
    check_subscriber(Path(spec.config), subscriber)
    if (start is None) == (from_time is None):
        raise DefinitionError(f"say where to start, by one of: a row number, a position, {BEGINNING}, {NOW} or a time")
    mapping = mapping_of(spec, plant.describe)
    if mapping.stream is None:
        if start not in (BEGINNING, NOW, 0, "0"):
            raise PositionError(f"{spec.source} {NO_HISTORY}")
        start = NOW if start == NOW else BEGINNING
    elif start != BEGINNING:
        log = Log(plant.url, mapping.stream, plant._timeout)
        start = int(start) if isinstance(start, str) and re.fullmatch("-?[0-9]{1,30}", start) else start
        time = _to_time(from_time, "from_time")
        start = position_token([log.place(_to_start(start)) if time is None else log.place_at(time)])
    request_redelivery(Path(spec.spool), subscriber, start)
