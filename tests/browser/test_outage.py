import re

from pipeline import Pipeline, stop
from playwright.sync_api import Page, expect


def retire(pipeline: Pipeline, page: Page) -> None:
    """A part of the outage's test, since a gateway takes over 20 s to count as offline."""
    page.get_by_role("link", name="north").click()
    page.get_by_role("button", name="Retire").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Reason").fill("lightning")
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text("Retire north?")
    last = pipeline.get("/gateway", gateway="north")
    assert last["retired_at"] is None
    counts = [last[name] for name in ("collected", "acknowledged", "dead", "dropped", "waiting")]
    expect(dialog.get_by_role("definition")).to_have_text([f"{count:,}" for count in counts])
    dialog.get_by_role("button", name="Retire").click()
    expect(page.locator(".heading .pill")).to_have_text("Retired")
    expect(page.get_by_role("button", name="Retire")).to_have_count(0)

    page.get_by_role("button", name="Reconcile now").click()
    page.get_by_role("row").filter(has_text="Retired").get_by_role("link").first.click()
    closed = re.compile(f"^{last['collected']:,} collected = .* 0 retracted .* 0 waiting .* {last['waiting']:,} lost")
    expect(page.locator("[data-ready=report] .equation")).to_contain_text(closed)
    page.get_by_role("link", name="Gateways").click()
    expect(page.get_by_role("row").filter(has_text="north")).to_contain_text(re.compile("Retired.*Closed"))


def test_an_outage_opens_a_gap_that_heals_even_after_a_retirement(pipeline: Pipeline, page: Page) -> None:
    (pipeline.folder / "register.toml").write_text('[[device]]\npattern = "wt-*"\ninterval = "200ms"')
    pipeline.start("--register", "register.toml")
    page.goto(pipeline.page())
    verdict = page.get_by_role("region", name="Verdict")
    expect(verdict).to_contain_text("No readings yet")

    link = pipeline.link()
    farm = pipeline.spawn("gapless", "simulate", "--json", "--turbines", "3", "--rate", "5", piped=True)
    pipeline.gateway("north", farm.stdout)
    expect(verdict).to_contain_text("Your data is complete")
    expect(page.locator(".cells:has([data-paint=stored])")).to_have_count(3)

    stop(link)
    expect(verdict).to_contain_text(re.compile(r"are missing from 3 devices.*behind a gateway that is offline"))
    expect(page.locator(".cells:has([data-paint=gateway_offline])")).to_have_count(3)
    expect(page.get_by_role("region", name="Alerts")).to_contain_text("Gateway silent")
    page.get_by_role("link", name="wt-02").click()
    gaps = page.get_by_role("region", name="Gaps")
    expect(gaps).to_contain_text(re.compile("Growing.*Gateway offline"))

    retire(pipeline, page)
    page.get_by_role("link", name="Overview").click()
    page.get_by_role("link", name="wt-02").click()
    expect(gaps).to_contain_text("Lost")

    pipeline.link()
    expect(gaps).to_contain_text("None in this range")
    expect(page.get_by_role("region", name="Values", exact=True)).to_contain_text("Backfilled")
    page.go_back()
    expect(verdict).to_contain_text("Your data is complete")
    expect(page.locator(".cells [data-paint=gateway_offline]")).to_have_count(0)

    page.get_by_role("link", name="Reconciliation").click()
    page.get_by_role("button", name="Reconcile now").click()
    report = page.get_by_role("row").filter(has_text=re.compile("Matched.*local"))
    report.get_by_role("link").first.click()
    expect(page.locator(".equation")).to_contain_text(re.compile(r"[1-9][\d,]* collected = .* 0 lost \+ 0 missing"))


def test_a_server_that_goes_away_is_shown_and_found_again(pipeline: Pipeline, page: Page) -> None:
    server = pipeline.start()
    pipeline.publish("boiler", {"bar": 2})
    page.goto(pipeline.page("/devices"))
    expect(page.get_by_role("link", name="boiler")).to_be_visible()

    stop(server)
    expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached")
    expect(page.get_by_role("link", name="boiler")).to_be_visible()

    pipeline.start()
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.get_by_role("banner")).to_contain_text("Live")
