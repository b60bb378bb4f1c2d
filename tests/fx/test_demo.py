import tickplant
from tests.helpers import ROOT, kill_and_await_successor, wait_for


def test_the_demos_prices_come_through_the_adapter_and_outlive_its_engine(tmp_path):
    with tickplant.start(ROOT / "examples/demo", data=tmp_path) as plant:
        best = wait_for(lambda: plant.query("SELECT * FROM Best WHERE symbol = 'EURUSD'").to_dicts())[0]
        (rate,) = plant.query("SELECT * FROM Rates WHERE Symbol = 'EURUSDSP'")
        assert abs(best["bid"] - rate["Bid"]) < 0.002

        kill_and_await_successor(plant, "actor/engine")
        sql = "SELECT time FROM fx.StatusOut WHERE Action = 'CONNECTED' ORDER BY time"
        back = wait_for(lambda: plant.query(sql).to_dicts()[1:])[0]["time"]
        wait_for(lambda: all(row["time"] > back for row in plant.query("SELECT time FROM Best")))
