"""Chromium, through Playwright."""

import pytest
from playwright.sync_api import sync_playwright

from tests.support import ROOT, TOKEN, reply

pytestmark = pytest.mark.heavy

PAGE = """<input id=q><button id=go>Go</button><div id=log></div><script>
go.onclick = async () => {
  const answer = await fetch("/" + q.value, {method: "POST"});
  log.append(Object.assign(document.createElement("p"), {textContent: (await answer.json()).text}));
};</script>"""


def test_v1_and_v10_through_the_real_page(project, program):
    program("chromium")
    arguments = ("run", "-f", ROOT / "matrix.yaml", "V1", "V10", "--profile", "browser", "--out", "out")
    outcome = project.matrix(*arguments)
    assert outcome.verdicts == {"V1": "pass", "V10": "pass"}, outcome.text
    assert outcome.rows["V1"]["steps"][1]["turn"]["surface"] == "browser"
    outcome = project.matrix(*arguments, "--var", "faults=runtime_never_ready,stop_leaves_child")
    assert outcome.verdicts == {"V1": "fail", "V10": "fail"}
    (picture,) = outcome.folder.glob("*.png")
    assert picture.read_bytes().startswith(b"\x89PNG") and picture.name in outcome.everything


def test_errors_and_leaks_behind_the_page(project, program):
    program("chromium")
    project.server.routes |= {
        "/": reply(PAGE, Content_Type="text/html"),
        "/hello": reply({"text": "Hi."}),
        "/broken": reply({"text": "I cannot help."}, 500),
        "/shown": reply({"text": TOKEN}),
        "/hidden": reply({"text": "Hi.", "debug": TOKEN}),
    }
    outcome = project.run("""
        assistants: {ui: {protocol: browser, url: "${{ env.URL }}/", input: "#q", send: "#go", reply: p, quiet: 300ms}}
        tests:
          - {id: pass-each-turn-has-its-reply, steps: [{say: hello}, {say: hello, expect: {reply: Hi.}}]}
          - {id: error-500, say: broken, expect: {reply: {contains: cannot}}}
          - {id: fail-shown, say: shown}
          - {id: fail-hidden, say: hidden}
    """)
    assert "screenshot" not in outcome.rows["fail-shown"]["steps"][0]


def test_the_html_report_filters_and_keeps_text_as_text(project, program):
    project.server.routes["/odd"] = reply("</pre><img src=/pixel onerror=\"document.title='run'\">", 500)
    project.run("""
        tests:
          - {id: fail-odd, title: "<b>bold</b>", http: {target: api, path: /odd}}
          - {id: pass-fine, level: security, tags: ["cwe:306"], http: {target: api, path: /ok}}
    """)
    report = project.write("report.html", project.matrix("report", "out", "--format", "html").stdout)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program("chromium")) as browser:
        page, requests = browser.new_page(viewport={"width": 360, "height": 700}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        assert page.title() == "FAILED: Test" and requests == [report.as_uri()]
        assert "<b>bold</b>" in page.inner_text("#row-0") and "onerror" in page.inner_text("#row-0")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.fill("[name=text]", "CWE:306")
        assert page.locator(".row:visible b >> nth=0").inner_text() == "pass-fine"
        page.uncheck("[value=pass]")
        assert page.is_visible("#nothing")
        page.click(".cell.fail")
        assert page.is_visible("#row-0")
