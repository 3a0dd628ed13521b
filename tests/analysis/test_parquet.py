"""Awkward values keep their types and every digit, in two readers that share no code with the writer."""

from collections.abc import Iterator
from contextlib import closing
from math import inf, nan
from pathlib import Path

import duckdb
import pyarrow.parquet  # type: ignore[import-untyped]
import pytest
from pipeline import Pipeline

TIMES = ["2026-03-01T00:00:00.000000001Z", "2026-03-01T00:00:00.000000002Z", "2026-03-01T00:00:01.123456789Z"]
NANOSECONDS = [1_772_323_200_000_000_001, 1_772_323_200_000_000_002, 1_772_323_201_123_456_789]
# Each name's type in pyarrow and in DuckDB, and its value at each time.
COLUMNS: dict[str, tuple[str, str, list[object]]] = {
    "signed": ("int64", "BIGINT", [-(2**63), 2**63 - 1, 0]),
    "unsigned": ("uint64", "UBIGINT", [0, 2**63, 2**64 - 1]),
    "past_doubles": ("int64", "BIGINT", [2**53 + 1, None, 7]),
    "registered": ("int64", "BIGINT", [1, 2, 3]),
    "fraction": ("double", "DOUBLE", [0.1, 5e-324, 1.7976931348623157e308]),
    "not_finite": ("double", "DOUBLE", [nan, None, -inf]),
    "braking": ("bool", "BOOLEAN", [True, False, None]),
    "mode": ("string", "VARCHAR", ['=arrêt, "d\'urgence"\n', "007", None]),
}
NO_ONE_TYPE = [-1, 2**64 - 1, 0.5]


@pytest.fixture(scope="module")
def export(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    with closing(Pipeline(tmp_path_factory.mktemp("types"))) as pipeline:
        (pipeline.folder / "register.toml").write_text('[[device]]\nid = "meter"\ntypes = { registered = "integer" }')
        pipeline.start("--register", "register.toml")
        for row, time in enumerate(TIMES):
            values = {name: cells[row] for name, (_, _, cells) in COLUMNS.items() if cells[row] is not None}
            reading = {"collected_at": time, "values": values | {"mixed": NO_ONE_TYPE[row]}}
            pipeline.publish("gapless/readings/meter", reading)
        pipeline.run("export", "--data", "store", "--register", "register.toml", "--output", "meter.parquet")
        yield pipeline.folder / "meter.parquet"


# Values are compared by `repr`, which tells 1 from 1.0 and True, and takes NaN for equal to itself.
def test_pyarrow_reads_every_type_exactly(export: Path) -> None:
    table = pyarrow.parquet.read_table(export)
    for name, (kind, _, cells) in COLUMNS.items():
        assert (str(table[name].type), repr(table[name].to_pylist())) == (kind, repr(cells)), name
    assert table["mixed"].to_pylist() == [str(cell) for cell in NO_ONE_TYPE]
    assert str(table["collected_at"].type) == "timestamp[ns, tz=UTC]"
    assert table["collected_at"].cast("int64").to_pylist() == table["collected_at_ns"].to_pylist() == NANOSECONDS


def test_duckdb_reads_every_type_exactly(export: Path) -> None:
    table = duckdb.read_parquet(str(export))
    kinds = dict(zip(table.columns, map(str, table.types), strict=True))

    def column(expression: str) -> list[object]:
        return [cell for (cell,) in table.select(expression).fetchall()]

    for name, (_, kind, cells) in COLUMNS.items():
        assert (kinds[name], repr(column(name))) == (kind, repr(cells)), name
    assert column("mixed") == [str(cell) for cell in NO_ONE_TYPE]
    assert column("collected_at_ns") == NANOSECONDS
    assert (kinds["collected_at"], column("epoch_ns(collected_at)")) == ("TIMESTAMPTZ_NS", NANOSECONDS)
