"""Recipes to values, a column at a time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tickplant.actors.simulation import noise
from tickplant.project.simulation import recipes
from tickplant.project.simulation.plausible import ENTITIES, INSTRUMENTS, largest
from tickplant.tuples.arrow import arrow_type, from_array, to_array
from tickplant.tuples.convert import from_values
from tickplant.tuples.types import Field, Kind, Type

_MAX_COUNT = 1 << 62


@dataclass(frozen=True)
class _Draw:
    """The values wanted of one recipe."""

    salt: int
    # The rows that they are in, and a number for each that tells a list's elements apart.
    rows: Any
    places: Any

    def of(self, name: object) -> "_Draw":
        return replace(self, salt=noise.salted(self.salt, name))


class Generator:
    def __init__(self, record: recipes.Record, seed: int) -> None:
        self._record, self._seed = record, seed
        self._entity_salt, self._price_salt = noise.salted(seed, "entity/"), noise.salted(seed, "price/")
        self._arrays: dict[int, pa.Array] = {}
        self._now = 0

    def rows(self, start: int, stop: int, now: int) -> dict[str, pa.Array]:
        self._now, rows = now, np.arange(start, stop)
        return self._members(self._record, _Draw(self._seed, rows, rows))

    def _members(self, record: recipes.Record, draw: _Draw) -> dict[str, pa.Array]:
        drawn: dict[str, pa.Array] = {}
        types = {field.name: field.type for field, _ in record.members}
        for field, recipe in record.members:
            drawn[field.name] = self._values(recipe, field.type, draw.of(field.name), drawn, types)
        return drawn

    def _values(
        self,
        recipe: recipes.Recipe,
        type_: Type,
        draw: _Draw,
        beside: Mapping[str, pa.Array],
        types: Mapping[str, Type],
    ) -> pa.Array:
        salt, places = draw.salt, draw.places
        match recipe:
            case recipes.Choice(values, weights):
                bounds = np.cumsum(weights or np.ones(len(values)))
                chosen = np.searchsorted(bounds / bounds[-1], noise.fractions(salt, places), "right")
                return self._array(values, type_).take(chosen)
            case recipes.OfEntity(values, every):
                return self._array(values, type_).take(self._entities(draw) // every % len(values))
            case recipes.Pool(of, size):
                chosen = noise.integers(salt, places, 0, size - 1)
                return self._values(of, type_, replace(draw.of("pool"), places=chosen), beside, types)
            case recipes.Now():
                return pa.array(np.full(len(places), self._now), arrow_type(type_))
            case recipes.Letters(fewest, most):
                offsets, _, spots = _spread(draw, fewest, most)
                letters = noise.integers(draw.of("letter").salt, spots, ord("A"), ord("Z")).astype(np.uint8)
                return pa.Array.from_buffers(
                    arrow_type(type_), len(places), [None, *map(pa.py_buffer, (offsets, letters))]
                )
            case recipes.ListOf(element, fewest, most):
                offsets, owners, spots = _spread(draw, fewest, most)
                inner = _Draw(draw.of("item").salt, draw.rows[owners], spots)
                return pa.ListArray.from_arrays(offsets, self._values(element, type_.members[0].type, inner, {}, {}))
            case recipes.Record():
                drawn = self._members(recipe, draw)
                names = [member.name for member in type_.members]
                return pa.StructArray.from_arrays([drawn[name] for name in names], names)
            case recipes.Conditional():
                return self._by_case(recipe, type_, draw, beside, types)
            case recipes.Price(side):
                return _as_type(self._prices(side, type_, draw), type_)
        return _as_type(_numbers(recipe, type_, draw), type_)

    def _by_case(
        self,
        recipe: recipes.Conditional,
        type_: Type,
        draw: _Draw,
        beside: Mapping[str, pa.Array],
        types: Mapping[str, Type],
    ) -> pa.Array:
        is_open = np.ones(len(draw.rows), bool)
        # Each row's place among the values drawn, of which the first is a null.
        order, drawn, count = np.zeros(len(draw.rows), np.int64), [pa.nulls(1, arrow_type(type_))], 1
        for number, (wanted, inner) in enumerate(recipe.cases):
            tests = (self._equals(beside[name], value, types[name]) for name, value in wanted.items())
            if len(chosen := np.flatnonzero(reduce(np.logical_and, tests, is_open))):
                some = _Draw(draw.of(number).salt, draw.rows[chosen], draw.places[chosen])
                others = {name: values.take(chosen) for name, values in beside.items()}
                drawn.append(self._values(inner, type_, some, others, types))
                order[chosen], is_open[chosen] = np.arange(count, count + len(chosen)), False
                count += len(chosen)
        return pa.concat_arrays(drawn).take(order)

    def _equals(self, values: pa.Array, value: Any, type_: Type) -> Any:
        if value is None:
            return values.is_null().to_numpy(zero_copy_only=False)
        return pc.equal(values, _array((value,), type_)[0]).fill_null(False).to_numpy(zero_copy_only=False)

    def _entities(self, draw: _Draw) -> Any:
        return noise.integers(self._entity_salt, draw.rows, 0, ENTITIES - 1)

    def _prices(self, side: int, type_: Type, draw: _Draw) -> Any:
        instruments = self._entities(draw) % INSTRUMENTS
        level = 50 + 400 * noise.fractions(self._price_salt, instruments)
        middle = level * (1 + 2e-4 * noise.walk(self._price_salt, draw.rows, instruments))
        tick = 0.01 if type_.scale > 1 or not type_.is_decimal else 10.0**-type_.scale
        prices = np.round(middle + tick * noise.integers(draw.salt, draw.places, 1, 5) * (side or 0.2), 2)
        return prices if largest(type_) > 900 else np.round(prices / 1000, 5)

    def _array(self, values: tuple[Any, ...], type_: Type) -> pa.Array:
        if id(values) not in self._arrays:
            self._arrays[id(values)] = _array(values, type_)
        return self._arrays[id(values)]


def _array(values: tuple[Any, ...], type_: Type) -> pa.Array:
    return to_array(from_values(values, Field("", type_)), type_)


def _spread(draw: _Draw, fewest: int, most: int) -> tuple[Any, Any, Any]:
    """For values of several parts: their offsets, and for each part the index of its value and a place of its own."""
    lengths = noise.integers(draw.salt, draw.places, fewest, most)
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return offsets, owners, (draw.places[owners] * most + np.arange(len(owners)) - offsets[owners]) % _MAX_COUNT


def _numbers(recipe: recipes.Counter | recipes.Uniform | recipes.Walk, type_: Type, draw: _Draw) -> Any:
    low, high, places = recipe.low, recipe.high, draw.places
    if isinstance(recipe, recipes.Counter):
        first_run, period = recipe.first_run, min(int(high - low) + 1, _MAX_COUNT)
        return np.where(places < first_run, recipe.start + places, low + (places - first_run) % period)
    if isinstance(recipe, recipes.Uniform):
        if type_.is_integer:
            return noise.integers(draw.salt, places, int(low), int(high))
        return low + (high - low) * noise.fractions(draw.salt, places)
    # Measured from the start, since a double cannot tell large longs apart. It is turned back at the bounds.
    below, above = min(recipe.start - low, 1e12), min(high - recipe.start, 1e12)
    span = below + above
    steps = noise.walk(draw.salt, places) * (2 if type_.is_integer else min(2, span / 50))
    moved = span - np.abs((steps + below) % (2 * span or 1) - span) - below if span else steps * 0
    return np.clip(recipe.start + (np.rint(moved).astype(np.int64) if type_.is_integer else moved), low, high)


def _as_type(numbers: Any, type_: Type) -> pa.Array:
    if not type_.is_decimal:
        return pa.array(numbers).cast(arrow_type(type_))
    rounded = pa.array(np.round(numbers.astype(float), min(type_.scale, 5)))
    if type_.kind is Kind.WIDE_DECIMAL:
        rounded = rounded.cast(pa.decimal128(38, min(type_.scale, 5)))
    return to_array(from_array(rounded, Field("", type_)), type_)
