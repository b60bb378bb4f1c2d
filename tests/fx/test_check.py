"""The messages that come before an adapter starts."""

import pytest

from tests.fx.rig import adapter
from tickplant.node.checking import check_project
from tickplant.project.problems import Level


def problems(folder, conf, level=Level.ERROR):
    (folder / "tickplant.conf").write_text(conf)
    return "\n".join(map(str, check_project(folder).project.problems.of(level)))


def test_the_five_settings_of_d3(tmp_path):
    settings = ["warn-if-field-absent = false", "reconnect-interval = 10", "log-level = WARN"]
    assert problems(tmp_path, adapter("d3", 9880, *settings)) == ""


def test_missing_mistyped_and_unexpected_fields_of_subscriptions_are_all_named(tmp_path):
    stream = 'streams.Asks.fields = ["Command string", "subscriptionID int", "venue string"]\n'
    found = problems(tmp_path, stream + adapter("d3", 9880, "ports.Subscriptions = Asks"))
    assert "the field symbol string is missing" in found
    assert "the field subscriptionID must be string, not int" in found
    assert "the field venue is unexpected" in found


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("server-port = 0", "server-port is from 1 to 65535"),
        ("server-name = null", "it needs server-name"),
        ("server-actor = engine", "not both"),
        ("symbols = [EURUSD]", "write EURUSDSP"),
        ("pips.USDHUF = 0.02", "a power of ten"),
        ("tags.SettleDate = 5", "did you mean 'SettlDate'"),
        ("tags.SettlDate = 270", "no other field"),
        ("fields.Bid = Bdi", "did you mean 'Bid'"),
        ("fields.Offer = Ask", "Updates has no field 'Offer'"),
        ("fields.Bid = ValueDate", "Bid decimal(8) cannot hold ValueDate"),
        ("holidays = none.csv", "cannot open"),
    ],
)
def test_a_bad_setting_is_explained(tmp_path, setting, cause):
    assert cause in problems(tmp_path, adapter("d3", 9880, setting))


def test_a_field_that_no_update_has_is_a_warning(tmp_path):
    conf = 'streams."d3.Updates".fields = ["BidPoint double"]\n' + adapter("d3", 9880)
    assert "did you mean 'BidPoints'" in problems(tmp_path, conf, Level.WARNING)
