"""A real wind farm's file, through gapless and through pandas alone."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pipeline import Pipeline

EXAMPLE = Path(__file__).parents[2] / "examples/power_curve.py"
FIGURES = ["mean", "min", "max", "std", "count"]


@pytest.fixture(scope="module")
def rows(scada: Path) -> pd.DataFrame:
    rows = pd.read_csv(scada).rename(columns={"Wind_turbine_name": "device"})
    rows["collected_at"] = pd.to_datetime(rows.pop("Date_time"), utc=True).dt.as_unit("ns")
    assert len(rows) == 9999
    return rows.set_index(["device", "collected_at"]).sort_index().sort_index(axis="columns")


def export(pipeline: Pipeline, name: str, time: str, *args: str) -> pd.DataFrame:
    pipeline.run("export", "R8*", "--data", "store", "--output", name, *args)
    if name.endswith(".parquet"):
        return pd.read_parquet(pipeline.folder / name).set_index(["device", time])
    table = pd.read_csv(pipeline.folder / name)
    table[time] = pd.to_datetime(table[time]).dt.as_unit("ns")
    return table.set_index(["device", time])


@pytest.mark.parametrize("name", ["raw.parquet", "raw.csv"])
def test_raw_export_is_the_file_to_the_last_bit(haute_borne: Pipeline, rows: pd.DataFrame, name: str) -> None:
    exported = export(haute_borne, name, "collected_at").drop(columns="collected_at_ns", errors="ignore")
    pd.testing.assert_frame_equal(exported, rows, check_exact=True)


# An hour comes from the summaries, and 48 minutes from the readings themselves.
@pytest.mark.parametrize(("every", "name"), [("1h", "hourly.parquet"), ("1h", "hourly.csv"), ("48min", "odd.parquet")])
def test_intervals_are_what_pandas_computes(haute_borne: Pipeline, rows: pd.DataFrame, every: str, name: str) -> None:
    starts = pd.DatetimeIndex(rows.index.get_level_values("collected_at")).floor(every).rename("start")
    intervals = rows.groupby(["device", starts])
    expected = pd.DataFrame({"stored": intervals.size(), "missing": 0, "retracted": 0, "completeness": 1.0})
    for value in rows.columns:
        for figure in FIGURES:
            expected[f"{value}.{figure}"] = intervals[value].agg(figure)

    exported = export(haute_borne, name, "start", "--every", every).astype({"completeness": float})
    pd.testing.assert_frame_equal(exported, expected, rtol=1e-11, atol=1e-11)
    extremes = [column for column in expected.columns if column.endswith((".min", ".max"))]
    pd.testing.assert_frame_equal(exported[extremes], expected[extremes], check_exact=True)


def power_curve(export: Path, wind: str, power: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, str(EXAMPLE), str(export), "--wind", wind, "--power", power]
    return subprocess.run(command, capture_output=True, text=True)


def test_example_gives_the_files_power_curve(haute_borne: Pipeline, rows: pd.DataFrame) -> None:
    haute_borne.run("export", "R8*", "--data", "store", "--every", "10m", "--output", "scada.parquet")
    finished = power_curve(haute_borne.folder / "scada.parquet", "Ws_avg", "P_avg")
    assert finished.returncode == 0, finished.stderr
    curve = pd.read_csv(io.StringIO(finished.stdout))
    assert curve["device"].nunique() == 4 and curve["intervals"].sum() > 0.99 * len(rows)
    for point in curve.to_dict("records"):
        turbine = rows.xs(point["device"])
        power = turbine["P_avg"][
            (turbine["Ws_avg"] >= point["wind"] - 0.25) & (turbine["Ws_avg"] < point["wind"] + 0.25)
        ]
        assert (point["intervals"], point["power"]) == (len(power), pytest.approx(np.mean(power), abs=0.051))

    mistaken = power_curve(haute_borne.folder / "scada.parquet", "wind", "P_avg")
    assert mistaken.returncode == 2 and "has no column wind.mean" in mistaken.stderr


def test_example_leaves_out_intervals_that_are_not_whole(pipeline: Pipeline) -> None:
    pipeline.start()
    start = pd.Timestamp("2026-03-01", tz="UTC")
    # Three whole intervals, then one with a reading missing, one with a bad reading, and one with a deleted reading.
    readings = [
        {
            "collected_at": (start + pd.Timedelta(minutes=minute)).isoformat(),
            "values": {"wind": 8, "power": 900 if minute < 30 else 0},
            "quality": {"power": "bad"} if minute == 45 else {},
        }
        for minute in range(60)
        if minute != 35
    ]
    pipeline.publish("gapless/readings/wt-01", readings)
    deletion = ["--from", "2026-03-01T00:55Z", "--to", "2026-03-01T00:56Z", "--reason", "iced"]
    pipeline.run("delete", "wt-01", "--data", "store", *deletion)
    pipeline.run("export", "--data", "store", "--every", "10m", "--output", "scada.parquet")
    curve = power_curve(pipeline.folder / "scada.parquet", "wind", "power").stdout
    assert curve.splitlines() == ["device,wind,power,intervals", "wt-01,8.0,900.0,3"]
