from pipeline import Pipeline
from playwright.sync_api import Page, expect

SECRET = "the-commanders-secret"
CONFIG = f"""
commands = {{ enabled = true, key_file = "commands.key" }}
console.token = [{{ name = "dana", role = "commander", secret = "{SECRET}" }}]
"""


def test_a_command_is_sent_after_a_mistake_and_then_cancelled(pipeline: Pipeline, page: Page) -> None:
    (pipeline.folder / "commands.key").write_text("k" * 32)
    pipeline.token = SECRET
    pipeline.start(config=CONFIG)
    page.goto(pipeline.page("/commands"))
    page.get_by_label("Token").fill(SECRET)
    page.get_by_role("button", name="Sign in").click()
    dialog = page.get_by_role("dialog")

    page.get_by_role("button", name="Send a command").click()
    for label, text in ("Command", "<b>open</b>"), ("Devices, separated by commas", "a, b"), ("Time to live", "soon"):
        dialog.get_by_label(label, exact=True).fill(text)
    dialog.get_by_role("button", name="Send").click()
    expect(dialog).to_contain_text("length of time")
    dialog.get_by_role("button", name="Close").click()
    page.get_by_role("button", name="Send a command").click()
    dialog.get_by_label("Time to live").fill("1h")
    dialog.get_by_role("button", name="Send").click()
    expect(page.get_by_role("heading", name="<b>open</b>")).to_be_visible()
    expect(page.get_by_role("row").filter(has_text="Queued")).to_have_count(2)

    page.get_by_role("button", name="Cancel the rest").click()
    dialog.get_by_role("button", name="Cancel it").click()
    expect(page.get_by_role("row").filter(has_text="cancelled by dana")).to_have_count(2)
    page.get_by_role("link", name="Commands").click()
    expect(page.get_by_role("row").filter(has_text="2 cancelled")).to_have_count(1)


def test_the_page_says_that_commands_are_off(pipeline: Pipeline, page: Page) -> None:
    pipeline.start()
    page.goto(pipeline.page("/commands"))
    expect(page.get_by_text("Commands are off")).to_be_visible()
