"""Takes a picture of an HTML report, read from standard input: picture.py OUT.png"""

import shutil
import sys

from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1200, "height": 900})
    page.set_content(sys.stdin.read())
    page.screenshot(path=sys.argv[1])
