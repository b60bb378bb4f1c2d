"""Keeps the catalogue in step with the other nodes' manifests, and takes up what an earlier copy of this node had."""

import logging
from dataclasses import replace
from typing import Any

from tickplant.node.catalogue import Catalogue
from tickplant.node.checking import Build
from tickplant.node.contents import UNKNOWN, Contents, Entry, contents_of
from tickplant.node.draft import Draft
from tickplant.node.inputs import Inputs
from tickplant.node.manifests import Manifest, Membership
from tickplant.node.queries import Queries
from tickplant.node.revision import Revision, are_same_streams, others_in
from tickplant.node.roster import Roster
from tickplant.project.problems import Level, Problems
from tickplant.supervision.directory import Directory
from tickplant.tuples.errors import DefinitionError

# Of an earlier copy's manifests, how many are remembered.
_MOST_REPLACED = 64

log = logging.getLogger(__name__)


class Merging:
    def __init__(
        self, catalogue: Catalogue, inputs: Inputs, roster: Roster, queries: Queries, directory: Directory
    ) -> None:
        self._catalogue, self._inputs, self._roster = catalogue, inputs, roster
        self._queries, self._directory = queries, directory
        # The files that may go once no actor has them open.
        self._files: list[str] = []

    def merge(self, built: Build) -> None:
        """`built` is the project as it was checked, before any revision. An error leaves all as it was."""
        again = replace(built, project=replace(built.project, problems=Problems()), draft=built.draft.duplicate())
        Revision(again, self._catalogue, self._inputs, (), others_in(self._catalogue, built.project))
        if errors := again.project.problems.of(Level.ERROR):
            raise DefinitionError(errors[0].text.replace("\n", ". "))
        had, waiting = self._catalogue.lasting(), self._waiting_for_identities()
        self._files += self._catalogue.become(again.draft.contents)
        self._inputs.cache_compiled()
        has = self._catalogue.lasting()
        moved = {name for name in had | has if _meaning(had.get(name)) != _meaning(has.get(name))}
        tree = self._directory.tree
        gone = [each for name, each in tree.by_name.items() if name in had and (name not in has or has[name].node)]
        restarted = self._roster.run_what_differs()
        for name in waiting.intersection(restarted):
            tree.by_name[name].workers()[0].had_false_start = True
        self._queries.end_those_on({*moved, *restarted})
        retired = self._roster.retire(gone, self._files)
        self._files = []

        def finish() -> bool:
            workers = [worker for name in restarted if name in tree.by_name for worker in tree.by_name[name].workers()]
            if is_due := retired.is_due() and not any(each.is_doomed for each in workers):
                retired.result()
            return is_due

        self._directory.when(finish)

    def _waiting_for_identities(self) -> set[str]:
        """The tables and jobs that were started on something of which its own node has yet to speak."""
        own, entries = self._catalogue.own(), self._catalogue.lasting()
        unknown = {name for name, each in entries.items() if each.identity == UNKNOWN}
        needs = {f"table/{name}": each.spec.inputs for name, each in own.tables.items()}
        needs |= {name: job.needs for name, job in own.jobs.items()}
        return {name for name, needed in needs.items() if not unknown.isdisjoint(needed)}

    def take_up(self, earlier: Manifest, built: Build) -> None:
        """The catalogue becomes the earlier copy's, which a `merge` then revises as a restart on its folder would.

        Two nodes may remember that copy differently. The first to tell gives the identities, and a later one only adds.
        """
        catalogue, membership = self._catalogue, self._catalogue.membership
        assert membership is not None
        replaces = [*earlier.replaces, *membership.replaces, [earlier.folder, earlier.generation, earlier.digest]]
        replaces = [each for at, each in enumerate(replaces) if each not in replaces[at + 1 :]][-_MOST_REPLACED:]
        contents = self._as_it_was(earlier, membership, built)
        dropped = catalogue.lasting().keys() - contents.lasting().keys() - built.origins.keys()
        self._files += catalogue.become(contents, replace(membership, replaces=replaces, has_taken_up=True))
        children = self._directory.tree.by_name
        retired = self._roster.retire(children[name] for name in dropped if name in children)
        self._directory.when(lambda: retired.is_due() and retired.result() is None)

    def _as_it_was(self, earlier: Manifest, membership: Membership, built: Build) -> Contents:
        old, theirs, mine = self._catalogue, contents_of(earlier.to_wire()), self._catalogue.own()
        is_later_word = membership.has_taken_up or [earlier.folder, earlier.generation] in [
            each[:2] for each in membership.replaces
        ]
        if earlier.streams:
            # They are lost, and a job may have needed them. Its tables on other nodes' streams still have their bases.
            lost = {each.identity for each in theirs.streams.values()}
            theirs = Contents(tables={k: v for k, v in theirs.tables.items() if lost.isdisjoint(earlier.reads[k])})
        if is_later_word:
            theirs.tables, theirs.jobs = theirs.tables | mine.tables, theirs.jobs | mine.jobs
        # What the folder had at an earlier generation, and the last copy did not, has been dropped since.
        since = 0 if is_later_word or earlier.streams else membership.since
        others = others_in(old, built.project)
        draft = Draft(replace(old.copy(), streams=mine.streams, tables={}, jobs={}), self._inputs.compiler)
        entries: dict[str, Entry[Any]] = others.by_actor()
        entries |= {name: each for name, each in mine.by_actor().items() if (each.created or 0) >= since}
        for name, error in draft.add_all(entries | theirs.by_actor()).items():
            log.warning("cannot take up %s from an earlier copy of this node: %s", name, error)
        for name, table in list(draft.contents.tables.items()):
            is_theirs = any(each["identity"] == table.identity for each in earlier.tables)
            if is_theirs and not are_same_streams(earlier.reads[name], draft.contents.streams_of(table.spec)):
                # A stream was made anew meanwhile, so no base of the table serves.
                draft.contents.tables[name] = Entry(table.spec, table.origin)
            elif is_theirs and not is_later_word and getattr(mine.tables.get(name), "identity", None) == table.identity:
                # The node has moved back, and the two folders may have counted different edits alike.
                table.revision = max(table.revision, mine.tables[name].revision) + 1
        own_jobs = {name: job for name, job in mine.jobs.items() if job.created >= since}
        draft.contents.jobs = others.jobs | own_jobs | theirs.jobs
        return draft.contents


def _meaning(entry: Any) -> Any:
    return entry and (entry.identity, getattr(entry, "spec", None))
