"""Prints each turbine's power curve as CSV: its mean power in bins of 0.5 m/s. It needs pandas and pyarrow.

gapless export 'R8*' --data store --every 10m --output scada.parquet
python examples/power_curve.py scada.parquet --wind Ws_avg --power P_avg
"""

import argparse
import sys

import pandas as pd

BIN_WIDTH = 0.5
INTERVALS_A_BIN_MIN = 3


def power_curve(intervals: pd.DataFrame, wind: str, power: str) -> pd.DataFrame:
    # The mean of an interval that lacks readings, or has bad ones, is not the mean of that interval.
    whole = intervals[
        (intervals["missing"] == 0)
        & (intervals["retracted"] == 0)
        & (intervals["stored"] > 0)
        & (intervals[f"{wind}.count"] == intervals["stored"])
        & (intervals[f"{power}.count"] == intervals["stored"])
    ]
    centres = (whole[f"{wind}.mean"] / BIN_WIDTH + 0.5) // 1 * BIN_WIDTH
    bins = whole.assign(wind=centres).groupby(["device", "wind"])[f"{power}.mean"]
    curve = pd.DataFrame({"power": bins.mean(), "intervals": bins.size()})
    return curve[curve["intervals"] >= INTERVALS_A_BIN_MIN]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("export", help="a Parquet file from gapless export --every 10m")
    parser.add_argument("--wind", required=True, help="the name of the wind speed, in m/s")
    parser.add_argument("--power", required=True, help="the name of the power")
    args = parser.parse_args()
    intervals = pd.read_parquet(args.export)
    for name in args.wind, args.power:
        if f"{name}.mean" not in intervals:
            parser.error(f"{args.export} has no column {name}.mean; check the name, and export with --every 10m")
    power_curve(intervals, args.wind, args.power).to_csv(sys.stdout, float_format="%.1f")


if __name__ == "__main__":
    main()
