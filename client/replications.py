"""A plant's calls that copy streams between nodes."""

from tickplant.client.connection import Connection


class ReplicationCalls(Connection):
    pass
