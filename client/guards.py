"""A plant's calls that decide who may write to a stream."""

from tickplant.client.connection import Connection


class GuardCalls(Connection):
    pass
