"""A replication's settings, in their normal form."""

from dataclasses import dataclass, field

MAX_PAIRS = 1000
SECRETS = ("source_password", "target_password")


@dataclass
class ReplicationSpec:
    # None is the node that runs it.
    source_url: str | None = None
    source_key_file: str | None = None
    source_user: str | None = None
    source_password: str | None = field(default=None, repr=False)
    target_url: str | None = None
    target_key_file: str | None = None
    target_user: str | None = None
    target_password: str | None = field(default=None, repr=False)
    source_stream: str | None = None
    target_stream: str | None = None
    replicate_all_streams: bool = False
    exclude_streams: list[str] = field(default_factory=list)
    # Each as `source:target`.
    streams: list[str] = field(default_factory=list)
    mode: str = "live"
    schedule: str | None = None
    schedule_tz: str = "UTC"
    reload_mode: str = "allow"
    low_latency: bool = False
    start_from_current_time: bool = False
    interval_start: int | None = None
    interval_end: int | None = None
    instruments: list[str] | None = None
    # The lines of a type-mapping file.
    type_mapping: list[str] = field(default_factory=list)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """Those that it names. With `replicate_all_streams`, only the source knows them."""
        if self.source_stream is not None:
            return [(self.source_stream, self.target_stream or self.source_stream)]
        return [(each.partition(":")[0], each.partition(":")[2]) for each in self.streams]

    def pairs_among(self, source_streams: list[str]) -> list[tuple[str, str]]:
        """With `replicate_all_streams`."""
        return [(name, name) for name in source_streams if name not in self.exclude_streams]

    @property
    def runs_once(self) -> bool:
        return self.mode == "batch" and self.schedule is None
