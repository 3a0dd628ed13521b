import re
import time
from datetime import UTC, datetime
from urllib.parse import parse_qs

from pipeline import Pipeline, reading, until
from playwright.sync_api import Page, expect

START = datetime(2014, 3, 1, tzinfo=UTC)


def test_an_old_file_is_one_click_away_and_its_chart_zooms(pipeline: Pipeline, page: Page) -> None:
    pipeline.start()
    steps = [step for step in range(1440) if not 700 <= step < 740]
    times = [datetime.fromtimestamp(START.timestamp() + 600 * step, UTC).isoformat() for step in steps]
    rows = [f"{at},{step % 50}" for at, step in zip(times, steps, strict=True)]
    (pipeline.folder / "old.csv").write_text("\n".join(["time,level", *rows, ""]))
    assert pipeline.spawn("gapless", "import", "old.csv", "--device", "weir", "--broker", pipeline.broker).wait() == 0

    page.goto(pipeline.page())
    page.get_by_role("button", name="Show 2014-03-01 05:30:00 to 2014-03-11 05:20:00").click()
    expect(page.locator(".cells [data-paint=device_silent]").first).to_be_visible()
    page.get_by_role("link", name="weir").click()
    page.get_by_role("button", name="Time: Local").click()
    expect(page.get_by_role("region", name="Gaps")).to_contain_text(re.compile("2014-03-05 20:30:00.*40Device silent"))

    plot = page.locator(".u-over").bounding_box()
    assert plot
    left, width, y = plot["x"], plot["width"], plot["y"] + 20
    page.mouse.move(left + width / 2, y)
    expect(page.locator(".readout")).to_contain_text("Device silent")
    page.mouse.move(left + width * 0.1, y)
    page.mouse.down()
    page.mouse.move(left + width * 0.3, y, steps=4)
    page.mouse.up()
    expect(page.get_by_role("region", name="Gaps")).to_contain_text("None in this range")
    asked = parse_qs(page.url.split("?")[1])
    days = [(datetime.fromisoformat(asked[end][0]) - START).total_seconds() / 86_400 for end in ("from", "to")]
    assert [round(day) for day in days] == [1, 3]


def test_a_fleet_is_paged_and_searched_by_keyboard_while_it_updates(pipeline: Pipeline, page: Page) -> None:
    pipeline.start()
    pipeline.publish("gapless/readings", [reading(f"pump-{n:03}", time.time(), bar=n) for n in range(120)])
    page.goto(pipeline.page(order="name"))
    names = page.locator(".map a")
    expect(page.get_by_text("1 to 50 of 120")).to_be_visible()
    page.get_by_role("button", name="Next").click()
    expect(names).to_have_text([f"pump-{n:03}" for n in range(50, 100)])

    page.keyboard.press("/")
    page.keyboard.type("MP-11")
    expect(names).to_have_count(10)
    page.evaluate("document.activeElement.setSelectionRange(1, 3)")
    pipeline.publish("a-pump-11", {"bar": 1})
    expect(names).to_have_count(11)
    assert page.evaluate("(({ value, selectionEnd }) => [value, selectionEnd])(document.activeElement)") == ["MP-11", 3]

    names.nth(1).select_text()
    pipeline.publish("b-pump-11", {"bar": 1})
    expect(names).to_have_count(12)
    assert page.evaluate("getSelection().toString()") == "pump-110"

    page.reload()
    expect(names).to_have_count(12)
    page.locator(".map").focus()
    for key in "ArrowDown", "ArrowDown", "ArrowDown":
        page.keyboard.press(key)
    expect(page.locator(".tip")).to_contain_text("pump-110")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="pump-110")).to_be_visible()


def test_values_are_shown_exactly_and_fit_a_phone(pipeline: Pipeline, page: Page) -> None:
    pipeline.start()
    device = "a-very-long-name/" * 20
    values = {"total": 2**53 + 1, "least": -(2**63), "broken": float("nan"), "constructor": "1234567890123456789"}
    pipeline.publish("gapless/readings", reading(device, time.time(), **values))
    until("the device is known", lambda: pipeline.get("/device", device=device))
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(pipeline.page("/device", device=device))
    shown = page.get_by_role("region", name="Latest values").locator("dd")
    expect(shown).to_have_text(["NaN", "1234567890123456789", "-9223372036854775808", "9007199254740993"])
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    for name in "Overview", "Devices", "Availability", "Gateways", "Quarantine", "Reconciliation", "Changes":
        page.get_by_role("navigation").get_by_role("link", name=name).click()
        expect(page.locator(f"[data-ready={name.lower()}]")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360, name
