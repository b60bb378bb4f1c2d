"""Every type through batches and frames, and damaged batches refused."""

from contextlib import suppress
from decimal import Decimal

import polars
from hypothesis import given, settings
from hypothesis import strategies as st

from tickplant.tuples import arrow, convert
from tickplant.tuples.decoding import check, decode
from tickplant.tuples.encoding import encode
from tickplant.tuples.errors import RowError
from tickplant.tuples.inputs import to_pieces
from tickplant.tuples.types import Kind, parse_fields

SCALARS = {
    "bool": st.booleans(),
    "int": st.integers(-(2**31), 2**31 - 1),
    "long": st.integers(-(2**63), 2**63 - 1)
    | st.sampled_from([127, 128, 255, 256, -32, -33, -128, -129, 2**16, 2**32]),
    "double": st.floats(allow_nan=False),
    "timestamp": st.integers(1 - 2**63, 2**63 - 1),
    "decimal(4)": st.integers(1 - 10**18, 10**18 - 1).map(lambda n: Decimal(f"{n}e-4")),
    "decimal(38, 9)": st.integers(1 - 10**38, 10**38 - 1).map(lambda n: Decimal(f"{n}e-9")),
    "string": st.text() | st.sampled_from(["x" * 32, "x" * 256]),
    "blob": st.binary(),
}
TYPES = st.recursive(
    st.sampled_from(list(SCALARS)),
    lambda inner: st.builds("list({})".format, inner) | st.builds("tuple(a {}, b {})".format, inner, inner),
    max_leaves=3,
)


def values(type_):
    if type_.kind is Kind.LIST:
        return st.lists(values(type_.members[0].type), max_size=18) | st.none()
    if type_.kind is Kind.TUPLE:
        return st.fixed_dictionaries({each.name: values(each.type) for each in type_.members}) | st.none()
    return SCALARS[str(type_)] | st.none()


@st.composite
def tables(draw):
    fields = parse_fields([f"v {draw(TYPES)}"])
    return fields, draw(st.lists(st.fixed_dictionaries({"v": values(fields[0].type)}), min_size=1, max_size=5))


@settings(max_examples=300)
@given(tables())
def test_values_come_back_from_a_batch_and_from_frames(table):
    fields, rows = table
    batch = encode(convert.from_rows(rows, fields))
    assert check(batch, fields, (), None)[0] == len(rows)
    columns = decode(batch, fields)
    assert convert.to_dicts(columns, fields) == rows
    (frame := arrow.to_table(columns, fields)).validate(full=True)
    for each in (frame, arrow.to_pandas(frame), polars.from_arrow(frame)):
        assert [encode(piece) for piece in to_pieces(each, fields, ())] == [batch]
    assert [row for piece in to_pieces(frame[1:], fields, ()) for row in convert.to_dicts(piece, fields)] == rows[1:]


@settings(max_examples=150)
@given(tables(), st.integers(1, 255))
def test_a_damaged_batch_is_refused_or_decodes_to_sound_values(table, flip):
    fields, rows = table
    batch = encode(convert.from_rows(rows, fields))
    for at in range(min(len(batch), 200)):
        for damaged in (batch[:at], batch[:at] + bytes([batch[at] ^ flip]) + batch[at + 1 :]):
            count = None
            with suppress(RowError):
                count = check(damaged, fields, (), None)[0]
            if count is not None:
                assert len(damaged) == len(batch)
                columns = decode(damaged, fields)
                assert len(convert.to_dicts(columns, fields)) == count
                arrow.to_table(columns, fields).validate(full=True)
