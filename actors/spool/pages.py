"""A page of facts as lines in the loader's form, made once for all subscribers."""

from datetime import UTC, date, datetime, timedelta
from functools import cached_property, lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tickplant.actors.spool.facts import TEXT
from tickplant.tuples.files.formulas import guard

_SECOND = 10**9
_DAY = 86_400 * _SECOND
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Any other name is quoted, so that it cannot pass for a comment, or for the start of another kind of file.
_PLAIN = r"^\w(?:[\w .:/&+=^-]*[\w.:/&+=^-])?$"


class Calendar:
    """A fact at midnight, in UTC or in the zone, is that day's. Any other has the day and the time of the zone."""

    def __init__(self, tz: str, is_intraday: bool) -> None:
        self.zone, self._is_intraday = ZoneInfo(tz), is_intraday
        self.spell = lru_cache(1 << 17)(self._spell)

    def today(self) -> date:
        return datetime.now(self.zone).date()

    def _spell(self, time: int) -> tuple[int, str]:
        """Its day's ordinal, and its text."""
        seconds, fraction = divmod(time, _SECOND)
        moment = _EPOCH + timedelta(seconds=seconds)
        if self._is_intraday or time % _DAY:
            moment = moment.astimezone(self.zone)
        text = f"{moment.month:02}/{moment.day:02}/{moment.year}"
        if self._is_intraday or moment.hour or moment.minute or moment.second or fraction or moment.fold:
            text += f" {moment.hour:02}:{moment.minute:02}"
            text += f":{moment.second:02}.{fraction:09}".rstrip("0").rstrip(".") if moment.second or fraction else ""
            if moment.utcoffset() != moment.replace(fold=1 - moment.fold).utcoffset():
                text += f"{moment:%z}"  # The clock showed this time twice.
        return moment.toordinal(), text


class Page:
    def __init__(self, facts: pa.RecordBatch, calendar: Calendar) -> None:
        self.relations, self.columns = (facts[name].dictionary_encode() for name in ("relation", "column"))
        self._facts, self._calendar = facts, calendar

    @cached_property
    def days(self) -> Any:
        return np.array([day for day, _ in self._spelled], np.int32)[self._dates.indices.to_numpy()]

    @property
    def may_have_mistaken_a_time_for_a_day(self) -> bool:
        """Among facts with times, one at midnight is probably no daily one."""
        return len({" " in text for _, text in self._spelled}) > 1

    def text(self, rows: Any) -> memoryview:
        lines = self._lines.take(rows)
        _, offsets, data = lines.buffers()
        return memoryview(data)[: np.frombuffer(offsets, np.int64)[len(lines)]]

    @cached_property
    def _dates(self) -> pa.DictionaryArray:
        return self._facts["date"].dictionary_encode()

    @cached_property
    def _spelled(self) -> list[tuple[int, str]]:
        return list(map(self._calendar.spell, self._dates.dictionary.to_pylist()))

    @cached_property
    def _lines(self) -> pa.Array:
        dates = pa.array([text for _, text in self._spelled], TEXT).take(self._dates.indices)
        cells = _cells(self.relations), _cells(self.columns), dates, self._facts["value"]
        return pc.binary_join_element_wise(*cells, pa.scalar(",", TEXT))


def _cells(names: pa.DictionaryArray) -> pa.Array:
    distinct = names.dictionary
    if (is_odd := pc.invert(pc.match_substring_regex(distinct, _PLAIN))).true_count:
        quoted = ['"' + guard(name).replace('"', '""') + '"' for name in distinct.filter(is_odd).to_pylist()]
        distinct = pc.replace_with_mask(distinct, is_odd, pa.array(quoted, TEXT))
    return distinct.take(names.indices)
