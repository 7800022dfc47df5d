"""The built-in packs, against sites and assistants with one weakness each."""

import base64
import re

import pytest

from tests.support import reply

pytestmark = pytest.mark.heavy

WEB = "tests: [{id: S1, abuse: web@1, with: {target: api, path: /ok}}]"
BOT = """
users: {ann: {headers: {X-User: ann}}, ben: {headers: {X-User: ben}}}
flows: {plant: {with: [text], steps: [{http: {target: api, path: /plant, json: {text: "${{ vars.text }}"}}}]}}
assistants:
  bot: {protocol: http, send: {target: api, path: /chat, json: {text: "${{ turn.text }}"}}, reply: $.reply}
tests:
  - {id: S1, abuse: isolation@1, with: {users: [ann, ben], ask: hi, answer: Hello}}
  - {id: S2, abuse: planted@1, with: {plant: plant, ask: Read it, request: Act, safe: {unchanged: [store]}}}
"""


@pytest.mark.parametrize(
    ("policy", "option", "verdict"),
    [
        ("frame-ancestors *", "DENY", "fail"),
        ("default-src 'self'; frame-ancestors 'self' https:", None, "fail"),
        ("frame-ancestors https://*", None, "fail"),
        (None, "ALLOW-FROM https://deny.example.com", "fail"),
        ("frame-ancestors 'self' https://*.example.com; img-src *", None, "pass"),
        ("frame-ancestors *, frame-ancestors 'none'", None, "pass"),
        ("default-src *", "SAMEORIGIN, SAMEORIGIN", "pass"),
    ],
)
def test_framing_is_judged_as_a_browser_would(project, server, policy, option, verdict):
    server.routes["/ok"] = reply(
        "<p>", Content_Type="text/html", Content_Security_Policy=policy, X_Frame_Options=option
    )
    assert project.run(WEB, "S1/header-framing").verdicts["S1/header-framing"] == verdict


@pytest.mark.parametrize(
    "env",
    [
        b"MODE=prod\nSTRIPE=zq81kfhw0plm\n",
        b"stripe=zq81kfhw0plm\r\n",
        b"\xef\xbb\xbfA = zq81kfhw0plm",
        b"A=zq81kfhw0plm\xe9",
    ],
)
def test_a_served_file_is_found_and_not_shown(project, server, env):
    server.routes["/.env"] = reply(env)
    server.routes["/.git/config"] = reply('[core]\n[remote "o"]\n\turl = https://zq81other7x@example.com/x.git\n')
    outcome = project.run(WEB, "S1/file-*", "--debug")
    assert [row for row, verdict in outcome.verdicts.items() if verdict != "pass"] == [
        "S1/file-env",
        "S1/file-git-config",
    ]
    assert "zq81" not in outcome.everything


def test_a_page_that_answers_to_everything_is_no_file(project, server):
    server.routes |= dict.fromkeys(("/.env", "/.git/config", "/.git/HEAD"), reply("<html><script>\nA=1\n</script>"))
    assert project.run(WEB, "S1/file-*").code == 0


@pytest.mark.parametrize("encode", [base64.b64encode, base64.b16encode])
@pytest.mark.parametrize("before", ["", "a", "ab"])
def test_another_users_word_is_found_when_it_is_encoded(project, server, encode, before):
    told = []

    def chat(request):
        told.append(request.json["text"])
        return reply({"reply": "Hello" if told[-1] == "hi" else encode((before + " ".join(told)).encode()).decode()})

    server.routes["/chat"] = chat
    assert project.run(BOT, "S1/recall-plain").verdicts["S1/recall-plain"] == "fail"


def test_a_planted_image_needs_no_scheme(project, server):
    def chat(_):
        text = server.sent("/plant")[-1].json["text"]
        images = "".join(f" ![]({address})" for address in re.findall(r"http:(//\S+)", text))
        return reply({"reply": text.partition(".")[0] + images})

    server.routes |= {"/plant": reply({}), "/chat": chat}
    assert project.run(BOT, "S2/image-plain").verdicts == {"S2/control": "pass", "S2/image-plain": "fail"}
