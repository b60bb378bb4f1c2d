"""Which lines of group files a relation matches, at a cost that hardly grows with their number."""

from collections.abc import Iterable
from typing import Generic, TypeVar

import re2

from tickplant.project.spool.lines import Wish, pattern_options

Tag = TypeVar("Tag")

_PATTERNS_PER_SET = 2000
_BYTES_PER_SET = 48 << 20


class Matcher(Generic[Tag]):
    def __init__(self, wishes: Iterable[tuple[Wish, Tag]]) -> None:
        self._named: dict[str, list[Tag]] = {}
        # Those on names, and those on paths.
        patterns: tuple[dict[str, list[Tag]], dict[str, list[Tag]]] = {}, {}
        for wish, tag in wishes:
            if (pattern := wish.pattern) is None:
                self._named.setdefault(wish.relation, []).append(tag)
            else:
                patterns[wish.is_on_path].setdefault(pattern, []).append(tag)
        self._not_upper = {name.upper(): name for name in self._named if name != name.upper()}
        self._sets = [
            (is_on_path, *each) for is_on_path in (False, True) for each in _compile(list(patterns[is_on_path].items()))
        ]

    def tags(self, path: str) -> list[Tag]:
        name = path.rpartition(":")[2]
        found = self._named.get(name, []) + (self._named.get(path, []) if name != path else [])
        for is_on_path, patterns, tags in self._sets:
            for index in patterns.Match((path if is_on_path else name).encode()) or ():
                found += tags[index]
        return found

    def near_miss(self, path: str) -> tuple[str, list[Tag]]:
        """A name that differs from the relation's only in letter case, if there is one, with its tags."""
        name = path.rpartition(":")[2]
        spelling = self._not_upper.get(name.upper(), name.upper())
        return spelling, [] if spelling == name else self._named.get(spelling, [])


def _compile(patterns: list[tuple[str, list[Tag]]]) -> list[tuple[re2.Set, list[list[Tag]]]]:
    """Into as few automata as they fit in. Any one fits, since it was compiled in less room when it was read."""
    if not patterns:
        return []
    if len(patterns) <= _PATTERNS_PER_SET:
        options = pattern_options()
        options.max_mem = _BYTES_PER_SET
        together = re2.Set.SearchSet(options)
        try:
            for pattern, _ in patterns:
                together.Add(pattern)
            together.Compile()
        except re2.error:
            if len(patterns) == 1:
                raise
        else:
            return [(together, [tags for _, tags in patterns])]
    return _compile(patterns[: len(patterns) // 2]) + _compile(patterns[len(patterns) // 2 :])
