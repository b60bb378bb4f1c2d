"""The rows of docs/limits.md that have no case, and why. Most name a test that tries the same check otherwise."""

_WAIT = "It is a span of the clock, and the caps are on CPU time. "
_SMALLER = "Reaching it takes gigabytes, so a smaller bound is tried in "

UNTRIED = {
    "Rows of a table": "2³¹ rows take over 50 GB.",
    "Rows of a result, or groups": _SMALLER + "tables/test_queries.py, through max_rows.",
    "Cells of a batch that a schema change overtakes": "Only a race between a writer and a change reaches it.",
    "Anonymous writers that a stream remembers": "Nothing is refused at it; a writer that returns in doubt is told so.",
    "Holes that `fsck` lists in one log": "It bounds a report on damage, which is no user's input.",
    "Unanswered messages to an actor": _WAIT + "The sender blocks, and the error comes a minute later.",
    "Bytes of those messages": _WAIT + "The sender blocks, and the error comes a minute later.",
    "Time for an actor to start": _WAIT,
    "Time for an actor to stop": _WAIT,
    "Time without a sign of life": _WAIT,
    "Passwords that wait to be checked by a node": "Whether it is reached depends on how fast they are hashed.",
    "Passwords that wait to be checked by a gateway": "Whether it is reached depends on how fast they are hashed.",
    "Bodies of over 128 KiB at once": _WAIT + "The rest wait their turn.",
    "Queries or writes at once for one table": _WAIT + "The rest wait their turn.",
    "Time to send a body": _WAIT,
    "Time to send the headers, or to take the next page of a snapshot": _WAIT
    + "See gateway/test_bounds.py::test_only_a_connection_with_a_request_under_way_may_stay.",
    "What waits for all slow readers of live queries": _SMALLER + "gateway/test_live.py.",
    "Snapshots being sent": "Reaching it takes gigabytes, and many readers that stop at the same time.",
    "Cells held for all pages, counting every copy": _SMALLER
    + "page/test_socket.py::test_a_result_that_does_not_fit_is_refused.",
    "What all windows keep": _SMALLER + "page/test_limits.py::test_windows_are_bounded_for_all_pages_together.",
}
