import re
import time
from pathlib import Path

from pipeline import Pipeline, reading, until
from playwright.sync_api import Page, expect

MARCH = 1_772_323_200
REASON = "<img src=x> iced"
REGISTER = """
[[device]]
pattern = "wt-*"
interval = "10m"
group = "north"
site = "<b>Nord</b>"

[[device]]
id = "mast"
"""


def download(page: Page, button: str) -> Path:
    with page.expect_download() as started:
        page.get_by_role("button", name=button, exact=True).click()
    return started.value.path()


def test_a_month_is_reported_exported_and_backed_up(pipeline: Pipeline, page: Page) -> None:
    (pipeline.folder / "register.toml").write_text(REGISTER)
    pipeline.start("--register", "register.toml")
    # From 22:00 UTC on 28 February, which is an hour before March in Paris. Three readings are missing after midnight.
    times = [MARCH + 600 * slot for slot in range(-12, 24) if not 6 <= slot < 9]
    rows = [f"{device},{at},2" for device in ("wt-01", "mast") for at in times]
    (pipeline.folder / "scada.csv").write_text("\n".join(["device,time,power", *rows, ""]))
    pipeline.run("import", "scada.csv", "--broker", pipeline.broker)
    until("the devices are known", lambda: pipeline.get("/overview")["devices"] == 2)

    page.goto(pipeline.page("/availability"))
    expect(page.get_by_role("region", name="March 2026 (UTC)")).to_contain_text("87.50% 42 of 48 expected")
    page.get_by_label("Zone").fill("Paris")
    page.get_by_label("Group").fill("north")
    page.keyboard.press("Enter")
    expect(page.locator(".empty")).to_contain_text("is not a time zone")
    page.get_by_label("Zone").fill("Europe/Paris")
    page.keyboard.press("Enter")
    turbine = ["<b>Nord</b>", "wt-01", "Time only", "90.00%", "30", "27", "27", "0", "3", "3"]
    turbine.append("2026-03-01 04:30:00 to 09:20:00")
    expect(page.get_by_role("row").filter(has_text="wt-01").get_by_role("cell")).to_have_text(turbine)
    expect(page.get_by_role("link", name="mast")).to_have_count(0)
    assert "March 2026 (Europe/Paris)" in download(page, "Download HTML").read_text()
    assert "wt-01,time,30,27,27,3" in download(page, "Download CSV").read_text()

    # The range starts as the report's month, and the browser is five and a half hours ahead of UTC.
    page.get_by_label("Devices").fill("*-01")
    page.get_by_label("Up to").fill("2026-03-01T07:30")
    page.get_by_label("Interval").fill("1h")
    assert [line.split(",")[:4] for line in download(page, "Export").read_text().splitlines()[1:]] == [
        ["wt-01", "2026-02-28T23:00:00Z", "6", "0"],
        ["wt-01", "2026-03-01T00:00:00Z", "6", "0"],
        ["wt-01", "2026-03-01T01:00:00Z", "3", "3"],
    ]
    page.get_by_label("Format").select_option("Parquet")
    assert download(page, "Export").read_bytes().startswith(b"PAR1")

    (pipeline.folder / "copy").mkdir()
    (pipeline.folder / "copy/gapless.db").write_bytes(download(page, "Download backup").read_bytes())
    assert len(pipeline.run("query", "mast", "--data", "copy", "--json").splitlines()) == len(times)


def test_a_deleted_range_is_retracted_and_never_a_gap(pipeline: Pipeline, page: Page) -> None:
    pipeline.start()
    start = int(time.time()) - 600 * 60
    readings = [reading("wt-07", start + 600 * slot, wind=slot) for slot in range(61)]
    pipeline.publish("gapless/readings", readings)
    # The chart's steps start on round times, and so take in a reading that this range leaves out.
    chosen = {"from": str(readings[10]["collected_at"]).replace("Z", ".5Z"), "to": str(readings[31]["collected_at"])}
    page.goto(pipeline.page("/device", device="wt-07", **chosen))
    dialog = page.get_by_role("dialog")
    for answer in "Cancel", "Delete":
        page.get_by_role("button", name="Delete range").click()
        dialog.get_by_label("Reason").fill(REASON)
        page.keyboard.press("Enter")
        expect(dialog).to_contain_text("Delete 20 readings?")
        assert pipeline.get("/deletions")["deletions"] == []
        dialog.get_by_role("button", name=answer).click()

    retracted = page.get_by_role("region", name="Retracted")
    expect(retracted).to_contain_text(f"20{REASON}local")
    retracted.get_by_role("link").click()
    expect(page.get_by_role("region", name="About")).to_contain_text("Missing, 24 h0Retracted, 24 h20")
    expect(page.get_by_role("region", name="Gaps")).to_contain_text("None in this range")
    page.locator(".u-over").hover()
    expect(page.locator(".readout")).to_contain_text("Retracted")
    assert len(pipeline.get("/readings", device="wt-07")["readings"]) == 41

    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_role("region", name="Verdict")).to_contain_text("Nothing is missing20 retracted")
    page.locator(".cells [data-paint=retracted]").first.hover(force=True)
    expect(page.locator(".tip")).to_contain_text(re.compile(r"\d retracted"))


def test_a_filling_disk_is_a_grave_alert(pipeline: Pipeline, page: Page) -> None:
    pipeline.start()
    assert "disk_filling" in pipeline.get("/openapi.json")["components"]["schemas"]["AlertKind"]["enum"]
    overview = pipeline.get("/overview")
    alert = {"alert": "disk_filling", "gateway": None, "since": overview["now"], "summary": "Full in 3.0 days"}
    page.route("**/api/v1/overview", lambda route: route.fulfill(json=overview | {"alerts": [alert]}))
    page.goto(pipeline.page())
    expect(page.locator(".alerts .bad")).to_contain_text(re.compile("Disk filling.*Full in 3.0 days"))
