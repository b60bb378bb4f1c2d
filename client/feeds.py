"""A plant's calls that define replay feeds and read them."""

from tickplant.client.connection import Connection


class FeedCalls(Connection):
    pass
