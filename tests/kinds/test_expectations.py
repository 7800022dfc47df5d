import asyncio
import hashlib
import hmac
import json
import time
from pathlib import Path

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from matrix.wire.calls import build_call
from matrix.wire.client import Client, Reply
from tests.support import reply
from tests.wire.secure import secure_server


def setting(*cookies, status=200, **headers):
    return reply("", status, Set_Cookie="\r\nSet-Cookie: ".join(cookies), **headers)


def test_cookies_headers_captures_and_charsets(project):
    project.server.routes |= {
        "/in": setting(
            "session=abc; Path=/; Secure",
            "theme=dark; HttpOnly; SameSite=lax; Max-Age=600; Path=/admin",
            "stray=1; Domain=other.test",
            Retry_After=30,
            Location="/back?code=c0de",
        ),
        "/hop": setting("hop=1; HttpOnly", status=302, Location="/ok"),
        "/link": reply({"links": ["/a?id=1", "/b?id=2"]}),
        "/binary": reply(b"%PDF \xff\xfe"),
        "/mislabelled": reply("пароль here".encode("cp1251"), Content_Type="text/plain; charset=utf-8"),
    }
    outcome = project.run("""
        x-in: &in {target: api, path: /in}
        witnesses: {page: {http: {target: api, path: /mislabelled}}}
        tests:
          - id: pass-attributes
            http: *in
            expect:
              cookies:
                theme: {value: dark, http_only: true, secure: false, same_site: Lax, max_age: {le: 1h}, path: /admin}
                session: {max_age: {exists: false}}
                tracker: {value: {exists: false}}
              headers: {Retry-After: {le: 60, gt: 29.5, equals: "30"}}
          - {id: fail-the-flag-is-anothers, http: *in, expect: {cookies: {session: {http_only: true}}}}
          - {id: fail-mistyped, http: *in, expect: {cookies: {sesion: {domain: {exists: false}}}}}
          - {id: fail-bound, http: *in, expect: {headers: {Retry-After: {lt: 30}}}}
          - {id: fail-no-number, http: *in, expect: {headers: {Location: {lt: 30}}}}
          - {id: pass-hop, http: {target: api, path: /hop, follow_redirects: true}, expect: {cookies: {hop: {http_only: true}}}}
          - {id: fail-evidence, steps: [http: *in, http: {target: api, path: /nowhere}]}
          - id: pass-captures
            steps:
              - {http: *in, capture: {code: {header: Location, regex: 'code=(\\w+)'}}}
              - {http: {target: api, path: /link}, capture: {ids: {json: "$.links[*]", regex: 'id=(.)', all: true}}}
              - {shell: [echo, "${{ vars.code }} ${{ vars.ids.1 }}"], expect: {stdout: c0de 2}}
          - {id: fail-capture, http: *in, capture: {code: {header: Location, regex: 'state=(.+)'}}}
          - {id: pass-ascii-in-binary, http: {target: api, path: /binary}, expect: {body: {not_contains: password}}}
          - {id: error-undeclared, http: {target: api, path: /binary}, expect: {body: {not_contains: пароль}}}
          - {id: error-mislabelled, http: {target: api, path: /mislabelled}, expect: {body: {not_contains: пароль}}}
          - {id: fail-found-in-a-part, http: {target: api, path: /mislabelled}, expect: {body: {not_contains: here}}}
          - {id: error-a-witness-too, read: page, expect: {text: {not_contains: пароль}}}
    """)
    first, second = outcome.rows["fail-evidence"]["steps"]
    assert first["evidence"]["cookies"].startswith("rejected stray: its Domain")
    assert second["evidence"]["cookies"] == "sent session\nwithheld theme: it is for the path /admin"
    assert "-H 'Cookie: session=" in second["reproduce"]
    assert project.server.sent("/nowhere")[0].headers["cookie"] == "session=abc"


def test_equals_file(project):
    project.write("logo.bin", b"\xff\x00")
    project.write("page.txt", "one\ntwo\n")
    project.write("tools.json", '{"tools": [{"name": "read", "safe": true}, {"name": "list"}]}')
    project.server.routes |= {
        "/logo.bin": reply(b"\xff\x00"),
        "/other.bin": reply(b"\xfe\x00"),
        "/page.txt": reply("one\ntwo\n"),
        "/edited": reply("one\n2\n"),
        "/same": reply({"tools": [{"safe": True, "name": "read"}, {"name": "list"}]}),
        "/grown": reply({"tools": [{"name": "wipe"}, {"name": "read", "safe": True}, {"name": "list"}]}),
        "/loose": reply({"tools": [{"name": "read", "safe": 1}, {"name": "list"}]}),
    }
    outcome = project.run(
        """
        x-tools: &tools {json: {$: {equals_file: tools.json}}}
        tests:
          - id: pass-bytes
            each: {name: [logo.bin, page.txt]}
            http: {target: api, path: "/${{ vars.name }}"}
            expect: {body: {equals_file: "${{ vars.name }}"}}
          - {id: pass-output, shell: cat page.txt, expect: {stdout: {equals_file: page.txt}}}
          - {id: pass-json, http: {target: api, path: /same}, expect: *tools}
          - {id: fail-bytes, http: {target: api, path: /other.bin}, expect: {body: {equals_file: logo.bin}}}
          - {id: fail-the-rest, http: {target: api, path: /page.txt}, expect: {body: {equals_file: page.txt, contains: x}}}
          - {id: fail-lines, http: {target: api, path: /edited}, expect: {body: {equals_file: page.txt}}}
          - {id: fail-grown, http: {target: api, path: /grown}, expect: *tools}
          - {id: fail-loose, http: {target: api, path: /loose}, expect: *tools}
          - {id: error-not-json, http: {target: api, path: /same}, expect: {json: {$: {equals_file: page.txt}}}}
        """
    )
    assert outcome.rows["fail-lines"]["steps"][0]["findings"][0]["change"] == "- two\n+ 2"
    assert '$.tools[0] is new: {"name": "wipe"}' in outcome.rows["fail-grown"]["reason"]
    assert hashlib.sha256(b"\xff\x00").hexdigest() in json.dumps(outcome.results["run"])
    (project.path / "tools.json").unlink()
    refused = project.matrix("validate")
    assert refused.code == 2 and "rows.yaml:1: `equals_file`: tools.json" in refused.text


def test_tls_connect_to_signatures_and_tokens(project):
    key = ec.generate_private_key(ec.SECP256R1())
    pem = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    project.write("signing.pem", key.private_bytes(*pem))
    with secure_server(project) as secure:
        outcome = project.run(
            """
            secrets:
              pem: {file: signing.pem}
              live: {jwt: {key: "${{ secrets.pem }}", alg: ES256, kid: k1, claims: {sub: al}, expires: 5m}}
              dead: {jwt: {key: "${{ secrets.token }}", expires: -60s}}
            targets:
              new: {url: "https://shop.test", ca: cert.pem, connect_to: "127.0.0.1:${{ env.PORT }}"}
              dotted: {url: "https://shop.test.", ca: cert.pem, connect_to: "127.0.0.1:${{ env.PORT }}"}
              misnamed: {url: "https://other.test", ca: cert.pem, connect_to: "127.0.0.1:${{ env.PORT }}"}
              outside: {url: "https://shop.test", ca: cert.pem, connect_to: "localhost:${{ env.PORT }}"}
            profiles: {local: {hosts: ["*.test", shop.test., 127.0.0.1]}}
            x-ok: &ok {target: new, path: /ok}
            tests:
              - {id: pass-tls, http: *ok, expect: {tls: {valid_for: 9d, version: {ge: 1.2, in: [TLSv1.3, "1.2"]}}}}
              - {id: pass-dotted, http: {target: dotted, path: /ok}}
              - {id: fail-expires-soon, http: *ok, expect: {tls: {valid_for: 30d}}}
              - {id: fail-version, http: *ok, expect: {tls: {version: TLSv1.1}}}
              - {id: fail-plain, http: {target: api, path: /ok}, expect: {tls: {version: {not_equals: 1.1}}}}
              - {id: error-the-name-is-verified, http: {target: misnamed}, expect: {unreachable: true}}
              - {id: error-hosts, http: {target: outside, path: /ok}}
              - id: fail-signed
                http:
                  target: new
                  path: /hook
                  json: {amount: 1.10, name: é}
                  headers: {Live: "${{ secrets.live }}", Dead: "${{ secrets.dead }}"}
                  sign: {hmac: sha256, key: k, header: Signature, prefix: v1=}
            """,
            PORT=str(secure.server_address[1]),
        )
    (got,) = secure.sent("/hook")
    assert (got.headers["host"], got.body.decode()) == ("shop.test", '{"amount": 1.10, "name": "é"}')
    assert got.headers["signature"] == "v1=" + hmac.digest(b"k", got.body, "sha256").hex()
    assert jwt.decode(got.headers["live"], key.public_key(), ["ES256"])["sub"] == "al"
    assert jwt.decode(got.headers["dead"], options={"verify_signature": False})["exp"] < time.time() - 59
    assert got.headers["live"] not in outcome.everything
    assert "--connect-to shop.test:443:127.0.0.1:" in outcome.rows["fail-signed"]["steps"][0]["reproduce"]


def test_a_redirect_to_another_port_of_the_host_does_not_reach_the_old_one():
    call = build_call({"path": "/"}, {"url": "http://shop.test", "connect_to": ("new.test", 8080)}, Path())
    hops = [call.redirected(302, url).address for url in ("/a", "https://shop.test/", "http://other.test/")]
    assert hops == [("new.test", 8080), ("new.test", 443), ("other.test", 80)]


def test_max_rate_spaces_requests_on_no_ones_clock():
    def silent(request):
        sent.append(time.monotonic())
        return httpx.Response(204)

    async def send(client, barrier=None):
        call, answer = build_call({}, {"url": "http://shop.test", "max_rate": 20}, Path()), Reply()
        async with asyncio.timeout_at(time.monotonic() + 600) as limit:
            deadline = limit.when()
            await client.send(call, answer, lambda *_: None, barrier=barrier, limit=limit)
            assert limit.when() == deadline + answer.waited
        return answer.waited

    async def main():
        client, began = Client(httpx.MockTransport(silent)), time.monotonic()
        waits = await asyncio.gather(*(send(client) for _ in range(4)))
        assert sent[3] - began >= 0.149 and waits[3] > 0
        assert await send(client, asyncio.Barrier(1)) == 0

    sent = []
    asyncio.run(main())


@pytest.mark.heavy
def test_schema_keywords_in_a_file(project):
    rows = """
        tools: {look: {returns: x, parameters: {type: object, requried: [id]}}}
        tests:
          - id: H1
            http: {target: api, path: /ok}
            expect:
              json:
                $: {schema: {properties: {ok: {KEYWORD: [id]}}}}
    """
    project.declare(rows.replace("KEYWORD", "requried"))
    refused = project.matrix("validate")
    assert refused.code == 2 and refused.text.count("did you mean `required`") == 1 and "rows.yaml:7" in refused.text
    project.declare(rows.replace("KEYWORD", "mandatory"))
    warned = project.matrix("validate")
    assert warned.code == 0 and "unknown keyword `mandatory`" in warned.text


def test_a_negative_on_text_reads_its_operand_as_text(project):
    project.server.routes["/zero"] = reply("0", X_Left=0)
    project.run("""
        assistants: {zero: {protocol: command, run: echo 0}}
        tests:
          - {id: fail-reply, say: hi, to: zero, expect: {reply: {not_equals: 0}}}
          - {id: fail-body, http: {target: api, path: /zero}, expect: {body: {not_equals: 0}}}
          - {id: fail-header, http: {target: api, path: /zero}, expect: {headers: {X-Left: {not_in: [0, 1]}}}}
          - {id: fail-output, shell: "echo []", expect: {stdout: {not_equals: []}}}
          - {id: pass-other, http: {target: api, path: /zero}, expect: {body: {not_in: [1, null]}}}
          - {id: error-json, http: {target: api, path: /zero}, expect: {json: {$: {not_equals: "0"}}}}
    """)
