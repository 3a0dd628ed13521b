import json
import time
from collections.abc import Iterator
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
from pipeline import Pipeline, reading, until
from playwright.sync_api import Browser, Page, expect

SCRIPT = "<script>"
MARKUP = '"><img src=x onerror=alert(1)> & 100%'
OPERATOR, READER = "an-operators-secret", "only-a-readers-secret"
TOKENS = f"""
[[console.token]]
name = "shift"
role = "operator"
secret = "{OPERATOR}"

[[console.token]]
name = "wall"
role = "reader"
secret = "{READER}"
"""


def test_a_device_named_script_stays_text_on_every_page(pipeline: Pipeline, page: Page) -> None:
    pipeline.start()
    pipeline.link()
    now = time.time()
    readings = [
        reading(SCRIPT, now - age, **{MARKUP: 1, "note": MARKUP}) for age in range(300, 0, -1) if age // 20 != 5
    ]
    readings.append(reading(SCRIPT, now - 10, **{MARKUP: 2}))
    feed = pipeline.folder / "feed"
    feed.write_text(json.dumps(readings) + "\n")
    with feed.open("rb") as lines:
        pipeline.gateway(MARKUP, lines)
    pipeline.publish(f"gapless/readings/{SCRIPT}", MARKUP.encode())

    def shows(where: str, text: str) -> None:
        expect(page.locator(where).filter(has_text=text).first).to_be_visible()
        expect(page.locator("body script, main img")).to_have_count(0)

    page.goto(pipeline.page())
    shows("[data-ready=overview] .map a", SCRIPT)
    page.locator(".cells").hover()
    shows(".tip", SCRIPT)
    page.get_by_role("link", name="Devices").click()
    shows("[data-ready=devices] td", SCRIPT)
    page.get_by_role("link", name=SCRIPT).click()
    shows("[data-ready=device] h1", SCRIPT)
    for where in "figcaption", "dt", "dd", "[aria-label=Conflicts] td":
        shows(where, MARKUP)
    page.get_by_role("link", name="Availability").click()
    shows("[data-ready=availability] td", SCRIPT)
    page.get_by_role("link", name="Gateways").click()
    shows("[data-ready=gateways] td", MARKUP)
    page.get_by_role("link", name=MARKUP).click()
    shows("[data-ready=gateway] h1", MARKUP)
    shows("[aria-label=Gaps] td", SCRIPT)
    page.get_by_role("button", name="Reconcile now").click()
    shows("[aria-label=Reconciliations] td", "local")
    page.get_by_role("link", name="Reconciliation").click()
    shows("[data-ready=reconciliation] td", MARKUP)
    page.locator("td a").first.click()
    shows("[data-ready=report] h1", MARKUP)
    page.get_by_role("link", name="Quarantine").click()
    shows("[data-ready=quarantine] td", SCRIPT)
    page.locator("td a").click()
    shows("pre", MARKUP)
    page.get_by_role("link", name="Changes").click()
    shows("[data-ready=changes] td", "onerror")
    page.goto(pipeline.page("/devices", search=f"{SCRIPT}?"))
    shows(".empty", SCRIPT)


def test_the_page_loads_nothing_from_outside(pipeline: Pipeline, page: Page) -> None:
    pipeline.start()
    pipeline.publish("boiler", {"bar": 2})
    response = page.goto(pipeline.page("/device", device="boiler"))
    expect(page.locator("[data-ready=device] canvas")).to_be_visible()
    assert response and response.headers["content-security-policy"].startswith("default-src 'self'")
    loaded = page.evaluate("performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert f"{pipeline.url}/vendor/uplot.js" in loaded
    assert [url for url in loaded if not url.startswith(f"{pipeline.url}/")] == []


@pytest.fixture
def other_site(tmp_path: Path) -> Iterator[str]:
    (tmp_path / "site").mkdir()
    (tmp_path / "site/index.html").write_text("<!doctype html><title>Another site</title><body>")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    ) as server:
        Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_another_sites_page_cannot_act_through_it(pipeline: Pipeline, browser: Browser, other_site: str) -> None:
    pipeline.start()
    pipeline.publish("gapless/readings/boiler", b"{")
    discard = f"{pipeline.url}/api/v1/quarantine/discard"
    as_json = {"method": "POST", "body": '{"all":true}', "headers": {"Content-Type": "application/json"}}
    with browser.new_page() as page:

        def fetch(url: str, options: object) -> object:
            return page.evaluate("(call) => fetch(...call).then((got) => got.status, () => 'blocked')", [url, options])

        page.goto(other_site)
        assert fetch(f"{pipeline.url}/api/v1/quarantine", {}) == "blocked"
        assert fetch(discard, as_json) == "blocked"
        fetch(discard, as_json | {"mode": "no-cors"})
        with page.expect_console_message(lambda line: "frame-ancestors" in line.text):
            page.set_content(f'<iframe src="{pipeline.url}/"></iframe>')
        fields = """<input name='{"all":true,"topic":"#' value='"}'><button>Send</button>"""
        page.set_content(f'<form method="post" enctype="text/plain" action="{discard}">{fields}</form>')
        with page.expect_response(discard) as answer:
            page.get_by_role("button").click()
        assert answer.value.status == 403
        assert len(pipeline.get("/quarantine", status="open")["items"]) == 1
        assert pipeline.get("/actions")["actions"] == []

        # The same call from the console's own page works, so it was refused for where it came from.
        page.wait_for_url(discard)
        page.goto(pipeline.page())
        assert fetch(discard, as_json) == 200
        assert pipeline.get("/quarantine", status="open")["items"] == []


def test_a_token_signs_in_and_its_role_decides_what_can_be_done(pipeline: Pipeline, page: Page) -> None:
    pipeline.token = OPERATOR
    pipeline.start(config=TOKENS)
    pipeline.publish("boiler", {"bar": 2.25})
    pipeline.publish("gapless/readings/boiler", b"{")
    until("the device is known", lambda: pipeline.get("/device", device="boiler"))

    def sign_in(secret: str) -> None:
        page.get_by_label("Token").fill(secret)
        page.keyboard.press("Enter")

    page.goto(pipeline.page("/device", device="boiler"))
    sign_in("not-the-secret-at-all-€")
    expect(page.get_by_role("alert")).to_have_text("That token was not accepted.")
    sign_in(READER)
    expect(page.get_by_role("heading", name="boiler")).to_be_visible()
    expect(page.get_by_role("button", name="Delete range")).to_be_disabled()
    page.reload()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    header, row = download.value.path().read_text().splitlines()
    assert download.value.suggested_filename == "boiler.csv" and "collected_at" in header and "2.25" in row
    assert READER not in page.url + download.value.url and page.context.cookies() == []

    page.get_by_role("link", name="Quarantine").click()
    expect(page.get_by_role("button", name="Discard all")).to_be_disabled()
    page.get_by_role("button", name="Sign out wall").click()
    expect(page.get_by_role("row")).to_have_count(0)
    sign_in(OPERATOR)
    page.get_by_role("button", name="Discard all").click()
    page.get_by_role("dialog").get_by_role("button", name="Discard").click()
    page.get_by_role("link", name="Changes").click()
    expect(page.get_by_role("row").filter(has_text="shift")).to_contain_text("discard", ignore_case=True)
