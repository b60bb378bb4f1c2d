"""Replay feeds as the node sees them: checked against their streams, and turned into actors."""

import hashlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tickplant.node.catalogue import Catalogue
from tickplant.node.contents import Job
from tickplant.node.draft import Draft
from tickplant.node.inputs import Inputs
from tickplant.project.conversion import convert, hints_of
from tickplant.project.feeds import FeedSpec
from tickplant.project.settings import check_names
from tickplant.project.specs import blaming, check_name
from tickplant.supervision.specs import ChildSpec
from tickplant.transport.values import pack_value
from tickplant.tuples.errors import SettingError
from tickplant.tuples.types import Kind, find_field

_ACTOR = "tickplant.actors.replay:FeedActor"


class Feeds:
    def define(self, name: str, settings: dict[str, Any], draft: Draft, warnings: list[str] | None) -> Job:
        check_names("a feed", settings, hints := hints_of(FeedSpec))
        spec = FeedSpec(**{each: convert(each, value, hints[each]) for each, value in settings.items()})
        with blaming("stream"):
            stream = draft.inputs.stream_for(spec.stream).spec
        with blaming("user"):
            fields = stream.schema().fields
            type_ = fields[find_field(fields, spec.user, "user")].type
        if type_.kind not in (Kind.STRING, Kind.INT, Kind.LONG):
            raise SettingError(f"the user field {spec.user!r} must be a string, an int or a long, not {type_}", "user")
        spec.stream = stream.name
        job = Job("feed", check_name(name), asdict(spec), needs=[f"stream/{stream.name}"])
        old = getattr(draft.contents.jobs.get(job.actor), "settings", None)
        for setting in ("stream", "user"):
            if old and old[setting] != getattr(spec, setting):
                reason = f"{job.actor} exists, and its {setting} is {old[setting]}; another would renumber its messages"
                raise SettingError(f"{reason}. Drop the feed first, or choose another name", setting)
        return job

    def child(self, job: Job, inputs: Inputs, state_path: Path) -> ChildSpec:
        catalogue, settings = inputs.contents, job.settings
        assert settings is not None and isinstance(catalogue, Catalogue)
        stream = catalogue.streams[settings["stream"]]
        # By the feed's name, so that feeds that were dropped do not pile up.
        numbering = catalogue.stream_path(stream) / f"{hashlib.sha256(job.name.encode()).hexdigest()[:16]}.feed"
        arguments = [job.identity, stream.identity, settings, str(state_path), str(numbering)]
        return ChildSpec(_ACTOR, pack_value([arguments, {}]), reconnect_interval=0.25)

    def shown(self, job: Job, secrets: set[str]) -> dict[str, Any]:
        return dict(job.settings or {})
