"""A plant's calls that define replay feeds and read them."""

from typing import Any

from tickplant.client.connection import Connection
from tickplant.client.replay import ReplaySession


class FeedCalls(Connection):
    def create_feed(self, name: str, stream: str, user: str, *, replace: bool = False, **settings: Any) -> None:
        """Adds `feed/NAME`, which numbers the stream's rows for the users that the field `user` names.

        The settings are `reset`, `tz`, `replay_limit` and `keep_weeks`. Changing them needs `replace`.
        """
        given = {each: value for each, value in settings.items() if value is not None}
        given |= {"stream": stream, "user": user}
        self._call("create_job", kind="feed", name=name, settings=given, replace=bool(replace))

    def feeds(self) -> list[dict[str, Any]]:
        """Each feed's settings, and its `name`, `id`, `origin` and when it was `created`."""
        return list(self._call("jobs", kind="feed"))

    def replay_session(self, user: str | int) -> ReplaySession:
        """It gets this user's messages. If the node has users, connect as that user, or as an admin."""
        self._open.add(session := ReplaySession(self._checked_url(), self._timeout, user))
        return session
