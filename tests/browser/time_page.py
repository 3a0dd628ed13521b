"""Prints the seconds from navigation until a page has an element, with nothing cached: time_page.py URL SELECTOR"""

import json
import sys

from chromium import chromium

# Chromium goes on starting for a while after it answers.
SETTLE_MS = 2000
# The page keeps the time itself, up to the frame after the element came, so that driving the browser is not counted.
WATCH = """
window.secondsUntilThere = new Promise((resolve) => {
  new MutationObserver((_, observer) => {
    if (!document.querySelector(SELECTOR)) return;
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now() / 1000)));
  }).observe(document, { subtree: true, childList: true, attributes: true });
});
"""

if len(sys.argv) != 3:
    sys.exit(__doc__)
url, selector = sys.argv[1:]
with chromium() as browser:
    page = browser.new_page(viewport={"width": 1920, "height": 1080})
    page.wait_for_timeout(SETTLE_MS)
    page.add_init_script(WATCH.replace("SELECTOR", json.dumps(selector)))
    page.goto(url, wait_until="commit")
    page.wait_for_selector(selector, state="attached", timeout=120_000)
    print(f"{page.evaluate('secondsUntilThere'):.3f}")
