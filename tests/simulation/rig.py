"""Simulations with no node and no clock."""

from contextlib import ExitStack
from dataclasses import asdict

from tickplant.actors.simulation.player import Place
from tickplant.actors.simulation.playing import open_tracks
from tickplant.project.simulation.parts import plan
from tickplant.project.simulation.sbfs import Pace
from tickplant.project.simulation.spec import SimulationSpec
from tickplant.project.specs import StreamSpec
from tickplant.tuples.convert import to_dicts
from tickplant.tuples.errors import NotFoundError

SECOND = 10**9
NOW = 1_750_000_000 * SECOND


def describing(*streams):
    def describe(name):
        for stream in streams:
            if stream.name == name:
                return asdict(stream)
        raise NotFoundError(f"there is no table or stream {name!r}")

    return describe


class Rig(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return name

    def tracks(self, fields=None, key=(), **settings):
        spec = SimulationSpec(into="T" if fields else None, **settings)
        describe = describing(*[StreamSpec("T", fields, key)] if fields else [])
        return open_tracks(spec, plan(spec, self.folder, describe, [])[0], self.folder, None, self)

    def track(self, fields=None, key=(), **settings):
        (track,) = self.tracks(fields, key, **settings)
        return track

    def rows(self, fields=None, key=(), **settings):
        return all_rows(self.track(fields, key, **settings))


def rows_of(track, deliveries):
    fields = track.feed.fields
    return [row for each in deliveries for row in to_dicts([each.columns[f.name] for f in fields], fields, sparse=True)]


def all_rows(track, place=None):
    player = track.player(place or Place(), Pace())
    return rows_of(track, [each for due in iter(lambda: player.due(0, NOW), []) for each in due])


def sbfs(*streams):
    return f'<sbfs:Simulation xmlns:sbfs="http://www.streambase.com/schemas/feedsim/02/SBFS">{"".join(streams)}</sbfs:Simulation>'


def custom(*fields, options="", name="S"):
    return f"""<SimStreams Name="{name}"><ProcessingOptions DataGenerationMethod="Custom" {options}/>
        <Schema>{"".join(fields)}</Schema></SimStreams>"""


def filed(*fields, options="", source="", schema="", file="data.csv"):
    return f"""<SimStreams Name="S"><ProcessingOptions DataGenerationMethod="DataFile" {options}>
        <DataSource DataSourceURI="{file}" {source}/></ProcessingOptions>
        <Schema {schema}>{"".join(fields)}</Schema></SimStreams>"""


def field(name, type_, inside=""):
    return f'<Fields Name="{name}" DataTypeName="{type_}">{inside}</Fields>'


def drawn(method, attributes="", inside=""):
    return f'<Distribution GenerationMethod="{method}" {attributes}>{inside}</Distribution>'


def column(number):
    return f'<DataSourceMapping DestFieldNum="{number}"/>'
