from pipeline import Pipeline, stop
from playwright.sync_api import Page, expect


def test_a_quarantined_message_is_replayed(pipeline: Pipeline, page: Page) -> None:
    server = pipeline.start()
    pipeline.publish("cellar", {"time": "2025-06-17T10:16:00", "celsius": 12.5})
    page.goto(pipeline.page("/quarantine"))
    page.get_by_role("row").filter(has_text="Time ambiguous").get_by_role("link").click()
    item, dialog = page.get_by_role("region", name="Item"), page.get_by_role("dialog")
    expect(item.get_by_label("Payload")).to_have_text('{"time": "2025-06-17T10:16:00", "celsius": 12.5}')
    item.get_by_role("button", name="Replay").click()
    expect(dialog).to_contain_text("A replay would store nothing")
    dialog.get_by_role("button", name="Close").click()

    stop(server)
    pipeline.start("--timezone", "Europe/Berlin")
    item.get_by_role("button", name="Replay").click()
    expect(dialog).to_contain_text("Replay 1 item?")
    assert len(pipeline.get("/quarantine", status="open")["items"]) == 1
    dialog.get_by_role("button", name="Replay").click()
    expect(dialog).to_contain_text("Replayed 1 of 1 item")
    dialog.get_by_role("button", name="Close").click()
    expect(item).to_contain_text("Replayed")
    expect(page.get_by_text("Nothing is waiting in quarantine")).to_be_visible()
    assert pipeline.get("/latest", device="cellar")["collected_at"].startswith("2025-06-17T08:16:00")

    page.get_by_role("link", name="Changes").click()
    expect(page.get_by_role("row").filter(has_text="local")).to_contain_text("replay", ignore_case=True)


def test_a_discard_takes_only_what_its_dry_run_counted(pipeline: Pipeline, page: Page) -> None:
    pipeline.start()
    for name in "ticked", "filtered", "other":
        pipeline.publish(f"gapless/readings/{name}", b"\xff\x00{")
    page.goto(pipeline.page("/quarantine"))
    dialog = page.get_by_role("dialog")

    def discard(which: str, leaving: list[str]) -> None:
        page.get_by_role("button", name=f"Discard {which}").click()
        expect(dialog).to_contain_text("Discard 1 item?")
        if leaving == ["late"]:
            pipeline.publish("gapless/readings/late", b"{")
        with page.expect_response("**/quarantine/discard"):
            dialog.get_by_role("button", name="Discard").click()
        left = pipeline.get("/quarantine", status="open")["items"]
        assert sorted(item["topic"].split("/")[-1] for item in left) == leaving

    page.get_by_role("row").filter(has_text="ticked").get_by_role("link").click()
    expect(page.get_by_label("Payload")).to_contain_text("ff 00 7b")
    page.get_by_label("Select the item from gapless/readings/ticked").check()
    discard("1 selected", leaving=["filtered", "other"])

    page.get_by_label("Topic").fill("+/+/filtered")
    page.keyboard.press("Enter")
    expect(page.get_by_role("row").filter(has_text="other")).to_have_count(0)
    discard("all matching", leaving=["other"])

    page.get_by_role("link", name="Quarantine").click()
    expect(page.get_by_role("row").filter(has_text="other")).to_be_visible()
    discard("all matching", leaving=["late"])
