from collections.abc import Iterator
from pathlib import Path

import pytest
from chromium import chromium
from pipeline import PATIENCE_SECONDS, Pipeline
from playwright.sync_api import Browser, Page, expect

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    with chromium() as started:
        yield started


@pytest.fixture
def pipeline(tmp_path: Path) -> Iterator[Pipeline]:
    pipeline = Pipeline(tmp_path)
    yield pipeline
    pipeline.close()


@pytest.fixture
def page(browser: Browser, pipeline: Pipeline) -> Iterator[Page]:
    """Fails any test in which the page throws, breaks its security policy or asks another server for anything."""
    faults: list[str] = []
    with browser.new_context(viewport={"width": 1400, "height": 900}, timezone_id="Asia/Kolkata") as context:
        context.set_default_timeout(PATIENCE_SECONDS * 1000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(f"{error.message} {error.stack}"))
        page.on("console", lambda line: faults.append(line.text) if "Security Policy" in line.text else None)
        page.on("request", lambda sent: None if sent.url.startswith(f"{pipeline.url}/") else faults.append(sent.url))
        yield page
    assert faults == []
