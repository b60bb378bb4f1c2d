"""The streams and tables in which rules record their alerts and deliveries."""

from tickplant.project.specs import StreamSpec, TableSpec

ALERTS, DELIVERIES = "LVAlerts", "LVAlertDeliveries"
RAISED, CLEARED, GAP = "raised", "cleared", "gap"

_KEPT_ROWS, _RETAINED_SECONDS, _RETAINED_BYTES = 100_000, 30 * 86_400, 256 << 20


def _specs(name: str, description: str, key: list[str], *fields: str) -> tuple[StreamSpec, TableSpec]:
    listed = [field for line in fields for field in line.split(", ")]
    return (
        StreamSpec(
            name, listed, key, None, "AlertRuleGUID", retain_for=_RETAINED_SECONDS, retain_bytes=_RETAINED_BYTES
        ),
        TableSpec(name, name, key, owns_stream=True, keep_rows=_KEPT_ROWS, description=description),
    )


ALERT_TABLES = {
    ALERTS: _specs(
        ALERTS,
        "Each alert that was raised or cleared",
        [],
        "AlertID string, Created timestamp, AlertRuleName string, Event string, Severity int, Message string",
        "AlertKey string, Payload string, Late bool, Suppressed bool, Recipient string, SourceTable string",
        "SourceInternalID long, LastModified timestamp, AlertRuleGUID string, Number long",
    ),
    DELIVERIES: _specs(
        DELIVERIES,
        "What became of each alert's actions",
        ["DeliveryID"],
        "DeliveryID string, AlertID string, AlertRuleName string, Action string, Target string, State string",
        "Attempts int, Error string, LastModified timestamp, AlertRuleGUID string",
    ),
}
