"""One definition of a rule, for Python, REST, tickplant.conf and LiveView's XML."""

from dataclasses import dataclass, field, fields
from typing import Any

from tickplant.project.alerts.actions import check_text, normal_action, span, truth
from tickplant.project.alerts.liveview import settings_from_xml
from tickplant.project.alerts.schedule import Schedule
from tickplant.project.settings import check_names
from tickplant.project.specs import blaming, check_name
from tickplant.tuples.errors import DefinitionError, SettingError

MAX_ACTIONS = 16


@dataclass
class AlertSpec:
    name: str
    query: str | None = None
    cron: str | None = None
    tz: str | None = None
    message: str = "${AlertRule.Name}"
    severity: int = 3
    # In seconds.
    quiet_for: float | None = None
    enabled: bool = True
    actions: list[Any] = field(default_factory=list)
    # The rest are only shown. A title stands for the name in templates, and may be any text.
    title: str | None = None
    owner: str | None = None
    recipient: str = "*"

    def __post_init__(self) -> None:
        check_name(self.name)
        for setting in ("query", "cron", "tz", "message", "title", "owner", "recipient"):
            if (text := getattr(self, setting)) is not None:
                check_text(setting, text)
        if type(self.severity) is not int or abs(self.severity) >= 1 << 31:
            reason = f"severity is a whole number, such as 1 (low), 3 or 5 (high); got {self.severity!r:.60}"
            raise SettingError(reason, "severity")
        with blaming("quiet_for"):
            self.quiet_for = span("quiet_for", self.quiet_for, may_be_zero=True) or None
        self.enabled = truth("enabled", self.enabled)
        if not isinstance(self.actions, list | tuple) or len(self.actions) > MAX_ACTIONS:
            raise SettingError(f'actions is a list of up to {MAX_ACTIONS}, such as [{{publish: "Log"}}]', "actions")
        self.actions = [self._action(index, each) for index, each in enumerate(self.actions)]
        if self.cron is not None:
            self.tz = self.tz or "UTC"
            Schedule(self.cron, self.tz)
        elif self.query is None:
            raise DefinitionError("give a rule a query, a cron schedule, or both")
        elif self.tz is not None:
            raise SettingError("tz is the zone of a schedule; give cron too", "tz")

    def _action(self, index: int, given: Any) -> dict[str, Any]:
        try:
            action = normal_action(given)
        except DefinitionError as error:
            raise in_action(index, error) from None
        if action["on_clear"] and self.cron is not None:
            raise in_action(index, SettingError("a scheduled alert never clears; leave out on_clear", "on_clear"))
        return action


def in_action(index: int, error: Exception, *setting: str) -> SettingError:
    return SettingError(f"action {index + 1}: {error}", "actions", index, *getattr(error, "setting", setting))


def alert_spec(name: str, given: dict[str, Any]) -> AlertSpec:
    """Settings beside `xml` take the place of those that it gives."""
    settings = {setting: value for setting, value in given.items() if value is not None}
    check_names("an alert", settings, [*(each.name for each in fields(AlertSpec)[1:]), "xml"])
    if "xml" in settings:
        check_text("xml", xml := settings.pop("xml"))
        with blaming("xml"):
            settings = settings_from_xml(xml) | settings
    return AlertSpec(name, **settings)
