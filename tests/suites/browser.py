"""A team's browser test of the Django example: browser.py URL CHROMIUM NAME. PASSWORD signs it in."""

import os
import sys

from playwright.sync_api import expect, sync_playwright

sys.tracebacklimit = 0
url, chromium, name = sys.argv[1:]
with sync_playwright() as playwright:
    flags = ["--disable-background-networking", "--disable-component-update"]
    page = playwright.chromium.launch(executable_path=chromium, args=flags).new_page()
    page.goto(f"{url}/notes/")
    page.fill("[name=username]", name)
    page.fill("[name=password]", os.environ["PASSWORD"])
    page.click("button:text('Sign in')")
    page.fill("[name=text]", "Order green tea")
    page.click("button:text('Add')")
    page.wait_for_url(f"{url}/notes/*/")
    page.goto(f"{url}/notes/")
    expect(page.get_by_role("link")).to_have_text("Order green tea")
    page.click("button:text('Delete')")
    expect(page).to_have_url(f"{url}/notes/")
    expect(page.get_by_role("link")).to_have_count(0)
    page.click("button:text('Sign out')")
    page.wait_for_url(f"{url}/login/")
