"""A plant's calls that publish changes as files."""

from tickplant.client.connection import Connection


class SpoolCalls(Connection):
    pass
