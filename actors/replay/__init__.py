"""A replay feed: it numbers a stream's rows for each user, keeps them, and serves each user's sessions."""

from tickplant.actors.replay.actor import FeedActor

__all__ = ["FeedActor"]
