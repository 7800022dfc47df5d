import re

import pytest

from tests.support import reply

SESSION = "sess-91b3c07e5d2a"


def test_a_vault_command_and_a_sign_in(project):
    project.server.routes["/login"] = lambda got: reply({"token": SESSION} if got.json == "from-the-vault" else {})
    project.server.routes["/me"] = lambda got: reply(status=200 if got.headers["x-session"] == SESSION else 401)
    outcome = project.run("""
        secrets:
          session: {http: {target: app, path: /login, json: "${{ secrets.password }}"}, select: $.token}
          password: {shell: echo from-the-vault}
        targets: {app: {url: "${{ env.URL }}", headers: {X-Session: "${{ secrets.session }}"}}}
        tests: [{id: pass-signed-in, http: {target: app, path: /me}}]
    """)
    assert SESSION not in outcome.everything


@pytest.mark.heavy
def test_all_missing_inputs_are_named_at_once(project):
    project.declare("""
        secrets: {a: {env: UNSET_A}, b: {file: gone.txt}}
        services: {s: {run: touch ran}}
        tests: [{id: A, shell: [echo, "${{ env.UNSET_C }}"]}, {id: B, shell: [echo, "${{ env.UNSET_D }}"]}]
    """)
    outcome = project.matrix("run", "A")
    assert outcome.code == 2 and all(name in outcome.stderr for name in ("UNSET_A", "gone.txt", "UNSET_C"))
    assert "UNSET_D" not in outcome.stderr and not (project.path / "ran").exists()


def test_a_failing_vault_command_does_not_show_its_output(project):
    project.declare(
        "secrets: {a: {shell: echo half-a-secret; echo sealed >&2; exit 1}}\ntests: [{id: A, shell: 'true'}]"
    )
    outcome = project.matrix("run")
    assert outcome.code == 2 and "sealed" in outcome.stderr and "half-a-secret" not in outcome.text


def test_a_captured_secret_is_hidden_however_its_step_ends_and_in_earlier_rows(project):
    project.server.routes |= {name: reply({"token": f"{SESSION}{name}"}) for name in ("/a", "/b", "/c")}
    outcome = project.run(
        """
        tests:
          - {id: fail-saw-it-first, http: {target: api, path: /a}}
          - {id: pass-captures, http: {target: api, path: /a}, capture: {s: {json: $.token, secret: true}}}
          - {id: fail-status, http: {target: api, path: /b}, expect: {status: 201}, capture: {s: {json: $.token, secret: true}}}
          - {id: fail-mistyped, http: {target: api, path: /c}, capture: {s: {json: $.tokn, secret: true}}}
          - {id: pass-reveals, http: {target: api, path: /a}, reveals: [s]}
        """,
        *("-j", "1"),
    )
    assert SESSION not in outcome.everything


def test_a_secret_that_quoting_or_cutting_would_disguise(project):
    odd = 'it\'s a "pass\\word" ' + "z" * 300
    outcome = project.run(
        """
        secrets: {odd: {env: ODD}}
        tests:
          - {id: fail-argv, shell: [test, "${{ secrets.odd }}", =, ""]}
          - {id: fail-env, shell: {run: "false", env: {A: "${{ secrets.odd }}"}}}
          - {id: fail-expected, shell: "true", expect: {stdout: "${{ secrets.odd }}"}}
          - {id: fail-regex, shell: "true", expect: {stdout: {matches: "^${{ secrets.odd }}"}}}
          - {id: error-path, http: {target: dead, path: "/${{ secrets.odd }}", json: ["${{ secrets.odd }}"]}}
        """,
        "--debug",
        ODD=odd,
    )
    assert "zzzzzzzz" not in outcome.everything and "word" not in outcome.everything


def test_a_short_secret_rewrites_no_id_or_verdict(project):
    outcome = project.run("secrets: {pin: {env: PIN}}\ntests: [{id: pass-it, shell: echo pass}]", "--debug", PIN="pass")
    assert outcome.rows["pass-it"]["steps"][0]["evidence"] == {"stdout": "[secret:pin]\n"} and outcome.code == 0


@pytest.mark.parametrize("password", ["Summer2026pass?", "Summer2026pass#1", "Summer2026pass/x", "Summer2026pass\\x"])
@pytest.mark.heavy
def test_a_password_that_breaks_its_url_is_not_quoted_in_part(project, password):
    rows = """
        secrets: {password: {env: PASSWORD}}
        targets:
          direct: {url: "http://al:${{ secrets.password }}@127.0.0.1:1"}
          proxied: {url: "${{ env.URL }}", proxy: "http://al:${{ secrets.password }}@127.0.0.1:1"}
        tests:
          - {id: error-direct, http: {target: direct, path: /ok}}
          - {id: error-proxied, http: {target: proxied, path: /ok}}
          - {id: error-undeclared, http: {url: "http://al:Winter2026pass?@127.0.0.1:1"}}
    """
    outcome = project.run(rows, PASSWORD=password)
    assert "2026pass" not in outcome.everything and "%2F" in outcome.rows["error-direct"]["reason"]


def test_a_secret_that_our_own_reading_respells_stays_hidden(project):
    key, phrase = "AbCdEfGhIjKlMnOpQrStUvWx", "pä ss/w+rd&=9x7Q"
    project.server.routes |= {
        "/coding": reply("x", Content_Encoding=key),
        "/mislabelled": reply(phrase, Content_Type="text/plain; charset=latin1"),
        "/unlabelled": reply(phrase.encode("latin-1")),
    }
    rows = """
        secrets: {key: {env: KEY}, phrase: {env: PHRASE}}
        targets: {named: {url: "http://${{ secrets.key }}.test", connect_to: "${{ env.PLACE }}"}}
        tests:
          - {id: pass-host, http: {target: named, path: /ok}}
          - {id: fail-coding, http: {target: api, path: /coding}}
          - {id: fail-mislabelled, http: {target: api, path: /mislabelled}}
          - {id: fail-unlabelled, http: {target: api, path: /unlabelled}, expect: {body: other}}
    """
    outcome = project.run(rows, KEY=key, PHRASE=phrase, PLACE=project.server.url.removeprefix("http://"))
    assert key.lower()[:12] not in outcome.everything.lower() and "9x7Q" not in outcome.everything


def test_a_row_is_described_anew_once_an_earlier_one_has_captured_a_secret(project):
    outcome = project.run("""
        tests:
          - {id: pass-1, shell: [echo, c0ffee-and-cake], capture: {key: {regex: '(.+)', secret: true}}}
          - {id: pass-2, needs: pass-1, title: It takes c0ffee-and-cake, shell: "true"}
    """)
    assert "It takes [secret:key]" in outcome.stdout


def test_what_a_cut_left_of_a_secret_that_is_captured_later_is_taken_out(project):
    long = "".join(f"{number:03}x" for number in range(100))
    project.server.routes["/long"] = reply({"v": long})
    project.run("""
        tests:
          - {id: fail-cuts, http: {target: api, path: /long}, expect: {json: {$.v: nope}}}
          - {id: pass-captures, after: fail-cuts, http: {target: api, path: /long}, capture: {t: {json: $.v, secret: true}}}
    """)
    stored = "".join(path.read_text() for path in (project.path / "out").iterdir())
    assert "[secret:t] […" in stored and not re.search(r"[0-9]{3}x[0-9]{3}x", stored)


def test_a_secret_is_a_leak_through_colours_decomposition_and_byte_escapes(project):
    outcome = project.run(
        r"""
        secrets: {word: {env: WORD}}
        tests:
          - {id: fail-colours, shell: 'echo "$WORD" | grep --color=always 7', expect: {stdout: other}}
          - {id: fail-shell, shell: 'LC_ALL=C; printf %q "$WORD"'}
          - id: fail-python
            each: {form: ["word.encode()", "unicodedata.normalize('NFD', word)"]}
            shell: ["${{ run.python }}", -c, "import os, unicodedata; word = os.environ['WORD']; print(${{ vars.form }})"]
          - {id: pass-upper, shell: 'echo "${WORD^^}"'}
        """,
        WORD="Pässwort-mega7Kx9Wm",
        LC_ALL="C.UTF-8",
    )
    assert all("leaked" in row["reason"] for name, row in outcome.rows.items() if name != "pass-upper")
    assert "sswort" not in outcome.everything.lower() and "kx9wm" not in outcome.everything.lower()


def test_a_coloured_secret_in_a_log_is_a_caveat_and_one_captured_later_is_taken_out(project):
    project.write("coloured", "c0ffee-\x1b[1mand\x1b[m-cake")
    outcome = project.run(
        """
        secrets: {word: {env: WORD}}
        services: {s: {run: 'echo "$WORD" | grep --color=always 7; touch up; sleep 60', ready: {shell: test -f up}}}
        tests:
          - {id: fail-shows, shell: cat coloured}
          - {id: pass-captures, after: fail-shows, shell: echo c0ffee-$(echo and)-cake, capture: {key: {regex: '(.+)', secret: true}}}
        """,
        WORD="mega7Kx9Wm",
    )
    assert [caveat["kind"] for caveat in outcome.results["caveats"]] == ["log"] and "Kx9Wm" not in outcome.everything
    assert outcome.rows["fail-shows"]["steps"][0]["findings"][0]["line"] == "[secret:key]"


@pytest.mark.parametrize("coding", ["utf-16", "utf-16-be", "utf-32"])
@pytest.mark.heavy
def test_a_secret_in_wide_characters_is_a_leak(project, coding):
    project.write("wide", wide := b"A plain start. " * 200 + "key: mega7Kx9Wm.".encode(coding))
    project.server.routes["/dump"] = reply(wide, Content_Type="application/octet-stream")
    project.server.routes["/quoted"] = reply({"output": wide[-80:].decode("latin-1")})
    outcome = project.run(
        """
        secrets: {word: {env: WORD}}
        tests:
          - {id: fail-output, shell: cat wide}
          - {id: fail-shown, shell: tail -c 50 wide, expect: {stdout: other}}
          - {id: fail-dump, http: {target: api, path: /dump}}
          - {id: fail-quoted, http: {target: api, path: /quoted}}
        """,
        WORD="mega7Kx9Wm",
    )
    assert all("`word` leaked" in row["reason"] for row in outcome.rows.values())
    assert "Kx9Wm" not in re.sub(r"\0|\\+(u0000|x00)", "", outcome.everything)


def test_what_the_manual_says_is_not_found_or_masked(project):
    urls = "db://u:with/slash@h db%3A%2F%2Fu%3Aencoded%40h"
    project.write("urls", urls)
    outcome = project.run(
        """
        secrets: {word: {env: WORD}}
        tests:
          - {id: pass-mega7Kx9Wm, tags: [mega7Kx9Wm], shell: cat urls}
        """,
        "--debug",
        WORD="mega7Kx9Wm",
    )
    row = outcome.rows["pass-mega7Kx9Wm"]
    assert row["tags"] == ["mega7Kx9Wm"] and row["steps"][0]["evidence"]["stdout"] == urls
