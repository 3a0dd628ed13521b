from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest
from pipeline import Pipeline

SCADA = Path(__file__).parents[3] / "shared/data/la-haute-borne-scada.csv"


@pytest.fixture
def pipeline(tmp_path: Path) -> Iterator[Pipeline]:
    with closing(Pipeline(tmp_path)) as pipeline:
        yield pipeline


@pytest.fixture(scope="session")
def scada() -> Path:
    if not SCADA.exists():
        pytest.skip(f"it needs La Haute Borne's data at {SCADA}")
    return SCADA


@pytest.fixture(scope="session")
def haute_borne(scada: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Pipeline]:
    """Standalone, with that file imported."""
    with closing(Pipeline(tmp_path_factory.mktemp("haute-borne"))) as pipeline:
        pipeline.start()
        pipeline.run("import", str(scada), "--broker", pipeline.broker)
        yield pipeline
