"""The one node that the cases share."""

import os
from contextlib import contextmanager

import tickplant


def connect():
    return tickplant.connect(os.environ["TICKPLANT_URL"], timeout=100)


@contextmanager
def with_table(name, fields="id long", key="id"):
    """It is made by the first case that asks, and stays."""
    with connect() as plant:
        plant.create_table(name, fields, key)
        yield plant
