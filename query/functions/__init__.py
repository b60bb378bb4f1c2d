"""The functions and aggregates of the language: what each accepts, and what the kernel runs for it."""

from tickplant.query.functions import casts, choices, nested, numbers, text, times
from tickplant.query.functions.aggregates import AGGREGATES, is_aggregate
from tickplant.query.functions.invocation import Invocation, ordered

FUNCTIONS = casts.FUNCTIONS | choices.FUNCTIONS | numbers.FUNCTIONS | text.FUNCTIONS | times.FUNCTIONS

__all__ = ["AGGREGATES", "FUNCTIONS", "Invocation", "is_aggregate", "nested", "ordered"]
