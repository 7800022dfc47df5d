from urllib.parse import parse_qsl

import pytest

from matrix.language.errors import Inconclusive
from matrix.language.forms import read_page
from tests.support import Server, reply

PAGE = """<base href="/deep/"><!-- <form><input name=gone></form> -->
<form id=f method=POST action="save?a=1"><input name=name value=old><input name=off value=1 disabled>
<fieldset disabled><input name=off2></fieldset><textarea name=text>
<b>one
two</textarea><select name=size><option>S<option value=m selected>Medium<option value=l>Large</select>
<select name=first><option value=1><option value=2></select><select name=many multiple><option>a<option>b</select>
<input type=hidden name=keep value=0><input type=checkbox name=keep value=1><input type=checkbox name=news checked>
<input type=radio name=r value=x checked><input type=radio name=r value=y><input type=reset name=reset>
<button name=do value=save>Save</button><button name=do value=drop formaction=/drop>Drop</button></form>
<input form=f name=outside value=yes>"""


def test_a_form_is_sent_as_a_browser_sends_it():
    (form,) = read_page(PAGE, "http://site.test/a/b").forms
    untouched = {
        "name": ["old"],
        "text": ["<b>one\r\ntwo"],
        "size": ["m"],
        "first": ["1"],
        "keep": ["0"],
        "news": ["on"],
    }
    untouched |= {"r": ["x"], "do": ["save"], "outside": ["yes"]}
    sent = form.submission({}, True)
    assert (sent.url, sent.method, sent.values) == ("http://site.test/deep/save?a=1", "POST", untouched)
    sent = form.submission(
        {"size": "Large", "many": ["a", "b"], "keep": True, "news": False, "r": "y", "do": "Drop"}, True
    )
    changed = {"size": ["l"], "many": ["a", "b"], "keep": ["0", "1"], "news": [], "r": ["y"], "do": ["drop"]}
    assert (sent.url, sent.values) == ("http://site.test/drop", untouched | changed)
    with pytest.raises(Inconclusive, match="offers only S, m, l"):
        form.submission({"size": "XL"}, True)


def test_image_buttons_tables_and_refreshes():
    html = """<table><form action=/in method=post><input type=hidden name=t value=1><tr><td><input name=name>
    <tr><td><input type=image name=go src=a.png></form></table><input name=outside>"""
    (form,) = read_page(html, "http://site.test/").forms
    assert form.submission({"name": "a"}, True).values == {"t": ["1"], "name": ["a"], "go.x": ["0"], "go.y": ["0"]}
    leads = {"0; URL='/next'": "http://site.test/next", "900;url=/out": None, "5": None}
    for content, there in leads.items():
        assert read_page(f'<meta http-equiv=Refresh content="{content}">', "http://site.test/").onward == there


def test_a_form_that_was_not_accepted(project, server):
    def page(html):
        return reply(html, Content_Type="text/html")

    code = "<form method=post action={}><input name=code>{}</form>"
    server.routes |= {
        "/again": page(code.format("/again", "")),
        "/first": page(code.format("/harder", "")),
        "/harder": page(code.format("/harder", "<input name=captcha>")),
        "/start": page("<meta http-equiv=refresh content='0;url=/good'>"),
        "/good": page(code.format("/wait", "")),
        "/wait": page("<meta http-equiv=refresh content='1;url=/ok'>"),
        "/scripted": page("<form><input name=name><input type=password name=word></form>"),
    }
    project.run("""
        x-code: &code {target: api, fields: {code: "1"}}
        tests:
          - {id: error-again, form: {<<: *code, path: /again}}
          - {id: error-harder, form: {<<: *code, path: /first}}
          - {id: pass-expected, form: {<<: *code, path: /again}, expect: {status: 200}}
          - {id: pass-captured, form: {<<: *code, path: /again}, capture: {name: {regex: name=(code)}}}
          - {id: pass-refreshed, form: {<<: *code, path: /start}, expect: {json: {$.ok: true}}}
          - {id: error-in-a-url, form: {target: api, path: /scripted, fields: {name: a, word: tea-for-two}}}
    """)
    assert not [one for one in server.requests if "tea-for-two" in one.target]


@pytest.mark.heavy
def test_the_form_step(project):
    server, login = (
        project.server,
        "<form method=post action={}><input name=name><input type=password name=password></form>",
    )
    with Server() as provider:
        back = f'<body onload="document.forms[0].submit()"><form method=post action={server.url}/back><input type=hidden name=t value=1></form>'
        provider.routes |= {
            "/in": reply("<form method=post action=/name><input name=name></form>", Set_Cookie="idp=1"),
            "/name": reply("<form method=post action=/word><input type=password name=password></form>"),
            "/word": reply(back),
        }
        server.routes |= {
            "/sso": reply("", 302, Location=f"{provider.url}/in"),
            "/back": reply("", 303, Location="/ok", Set_Cookie="sid=1"),
            "/find": reply("<form action='/found?old=1'><input name=q></form>"),
            "/found": reply("three"),
            "/upload": reply("<form method=post enctype=multipart/form-data action=/stored><input name=q></form>"),
            "/stored": reply("stored"),
            "/again": reply(login.format("/again")),
        }
        rows = """
            profiles: {all: {}, live: {read_only: true}}
            x-login: &login {name: alice, password: tea for two}
            tests:
              - {id: pass-sso, form: {target: api, path: /sso, fields: *login}, expect: {json: {$.ok: true}, cookies: {sid: {value: "1"}}}}
              - {id: error-stuck, form: {target: api, path: /sso, fields: {name: alice}}}
              - {id: get, form: {target: api, path: /find, fields: {q: a b}}, expect: {body: three}}
              - {id: post, form: {url: "${{ env.URL }}/upload", fields: {q: tea}}, expect: {body: stored}}
              - {id: error-asked-again, form: {target: api, path: /again, fields: *login}}
              - {id: error-a-typo, form: {target: api, path: /find, fields: {q: a b, r: c}}, expect: {body: three}}
        """
        outcome = project.run(rows)
    assert outcome.verdicts["get"] == outcome.verdicts["post"] == "pass"
    assert "`password`" in outcome.rows["error-stuck"]["reason"] and "tea for two" not in outcome.everything
    assert not any("authorization" in one.headers for one in provider.requests)
    (word,) = provider.sent("/word")
    assert parse_qsl(word.body.decode()) == [("password", "tea for two")] and word.headers["cookie"] == "idp=1"
    assert word.headers["origin"] == provider.url and server.sent("/found")[0].target == "/found?q=a+b"
    assert b'name="q"\r\n\r\ntea' in server.sent("/stored")[0].body
    assert [one.method for one in server.sent("/again")] == ["GET", "POST"]
    assert project.run(rows, "--profile", "live", "get", "post").verdicts == {"get": "pass", "post": "not_run"}
    assert len(server.sent("/stored")) == 1
