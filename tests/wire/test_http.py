import gzip
import socket
import subprocess
import time
import zlib
from email import message_from_bytes

import pytest

from tests.support import TOKEN, Server, reply, sse


def test_what_is_not_a_whole_reply_never_passes(project):
    def drip(_):
        yield reply("", Content_Length=100)
        for _ in range(100):
            yield b"x"
            time.sleep(0.1)

    project.server.routes |= {
        "/short": lambda _: [reply("half", Content_Length=100)],
        "/refused-and-cut": lambda _: [reply("half", 200, Content_Length=100)],
        "/nothing": lambda _: [],
        "/garbage": lambda _: [b"SSH-2.0-OpenSSH\r\n"],
        "/until-closed": lambda _: [b"HTTP/1.0 200 OK\n\nall of it"],
        "/interim": b"HTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n" + reply("real"),
        "/gzip": reply(gzip.compress(b"one") + gzip.compress(b"two"), Content_Encoding="gzip"),
        "/deflate": reply(zlib.compress(b"one")[2:-4], Content_Encoding="deflate"),
        "/cut-gzip": reply(gzip.compress(b"one" * 99)[:-9], Content_Encoding="gzip"),
        "/bomb": reply(gzip.compress(bytes(33 << 20), 1), Content_Encoding="gzip"),
        "/brotli": reply(b"?", Content_Encoding="br"),
        "/cp1251": reply("да".encode("cp1251"), Content_Type="text/plain; charset=windows-1251"),
        "/head": reply("", Content_Length=100),
        "/loop": reply("", 302, Location="/loop"),
        "/drip": drip,
    }
    project.run("""
        targets: {hasty: {url: "${{ env.URL }}", timeout: 500ms}}
        tests:
          - id: error-unreadable
            each: {path: [short, nothing, garbage, cut-gzip, bomb, brotli, loop]}
            http: {target: api, path: "/${{ vars.path }}", follow_redirects: true}
            expect: {body: {not_contains: password}}
          - {id: fail-status-outranks-the-cut, http: {target: api, path: /refused-and-cut}, expect: {status: 401}}
          - id: pass-readable
            each:
              - {path: until-closed, body: all of it}
              - {path: interim, body: real}
              - {path: gzip, body: onetwo}
              - {path: deflate, body: one}
              - {path: cp1251, body: да}
            http: {target: api, path: "/${{ vars.path }}"}
            expect: {body: "${{ vars.body }}"}
          - {id: pass-head, http: {target: api, method: HEAD, path: /head}}
          - {id: error-a-drip-is-too-slow, http: {target: hasty, path: /drip}}
          - {id: fail-accepted-is-reachable, http: {target: api, path: /nothing}, expect: {unreachable: true}}
          - {id: fail-too-slow, http: {target: api, path: /ok}, expect: {time: {lt: 0}}}
    """)


def test_a_connection_that_is_never_accepted_is_unreachable(project):
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as listener,
        socket.socket() as first,
        socket.socket() as second,
    ):
        for filler in (first, second):  # a full backlog drops new connections, as a firewall would
            filler.setblocking(False)
            filler.connect_ex(listener.getsockname())
        project.run(
            "tests: [{id: pass-dropped, timeout: 1s, http: {url: '${{ env.FULL }}'}, expect: {unreachable: true}}]",
            FULL=f"http://127.0.0.1:{listener.getsockname()[1]}",
        )


def test_what_is_sent(project):
    project.write("up.txt", "content")
    project.server.routes |= dict.fromkeys(
        ["/v1/a%20b/%D1%8F", "/v1/form", "/v1/files", "/v1//other.example/x"], reply()
    )
    project.run("""
        vars: {evil: "x\\r\\nX-Injected: 1", away: //other.example/x}
        targets: {based: {url: "${{ env.URL }}/v1/?version=2", basic: {user: u, password: p}}}
        tests:
          - {id: pass-query, http: {target: based, path: "a b/я", query: {q: [a&b, 1.10], flag: true}, headers: {Accept: null}}}
          - {id: pass-form, http: {target: based, path: /form, form: {a: b c}}}
          - {id: pass-files, http: {target: based, path: /files, form: {a: b}, files: {doc: up.txt}}}
          - {id: pass-same-host, http: {target: based, path: "${{ vars.away }}"}}
          - {id: error-header, http: {target: api, path: /never, headers: {X-Name: "${{ vars.evil }}"}}}
    """)
    (query,), (form,), (files,) = (project.server.sent(f"/v1/{path}") for path in ("a%20b/%D1%8F", "form", "files"))
    assert query.target.endswith("?version=2&q=a%26b&q=1.10&flag=true") and "accept" not in query.headers
    assert (form.method, form.body, form.headers["authorization"]) == ("POST", b"a=b+c", "Basic dTpw")
    parts = message_from_bytes(f"Content-Type: {files.headers['content-type']}\n\n".encode() + files.body).get_payload()
    assert [(part.get_filename(), part.get_payload()) for part in parts] == [(None, "b"), ("up.txt", "content")]
    assert not project.server.sent("/never")


def test_credentials_stay_with_their_origin_and_hosts_hold_for_redirects(project):
    with Server() as other:
        project.server.routes |= {
            "/away": reply("", 303, Location=f"{other.url}/ok"),
            "/outside": reply("", 302, Location=other.url.replace("127.0.0.1", "localhost") + "/store"),
        }
        project.run(
            """
            profiles: {local: {hosts: ["127.*"]}}
            tests:
              - id: pass-followed
                http: {target: api, path: /away, json: 1, headers: {X-Key: k}, follow_redirects: true}
              - {id: pass-whole-url, http: {target: api, url: "${{ env.OTHER }}/ok"}}
              - {id: error-not-allowed, http: {target: api, path: /outside, follow_redirects: true}}
            """,
            OTHER=other.url,
        )
        assert [(got.method, got.path, got.body) for got in other.requests] == [("GET", "/ok", b"")] * 2
        assert not any(got.headers.keys() & {"authorization", "x-key"} for got in other.requests)


def test_a_write_is_never_sent_twice(project):
    project.server.routes["/drop"] = lambda _: []
    project.run(
        "tests: [{id: error-cut, steps: [http: {target: api, path: /ok}, http: {target: api, path: /drop, body: x}]}]"
    )
    assert len(project.server.sent("/drop")) == 1


def test_the_curl_line_reproduces_the_request(project):
    outcome = project.run("""
        tests: [{id: fail-404, http: {target: api, method: PUT, path: "/a/../b?c=[1]", json: {text: "it's $(x)"}}}]
    """)
    line = outcome.rows["fail-404"]["steps"][0]["reproduce"].replace("[secret:token]", TOKEN)
    subprocess.run(["bash", "-c", f"{line} --silent --noproxy '*'"], check=True, capture_output=True)
    ours, curls = ((got.method, got.target, got.body, got.headers["authorization"]) for got in project.server.requests)
    assert ours == curls


def test_leaks_in_every_part_of_a_reply(project):
    chunked = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
    project.server.routes |= {
        "/gzip": reply(gzip.compress(TOKEN.encode()), Content_Encoding="gzip"),
        "/utf16": reply(TOKEN.encode("utf-16")),
        "/phrase": f"HTTP/1.1 200 {TOKEN}\r\nContent-Length: 0\r\n\r\n".encode(),
        "/trailer": chunked + f"0\r\nX-Debug: {TOKEN}\r\n\r\n".encode(),
        "/hop": reply("", 302, Location="/ok", X_Debug=TOKEN),
        "/cut": lambda _: [reply(TOKEN, Content_Length=100)],
        "/longer": reply(f"fine {TOKEN}", Content_Length=17),
        "/closed": f"HTTP/1.0 200 OK\r\nContent-Length: 1\r\n\r\n.{TOKEN}".encode(),
        "/none": f"HTTP/1.1 204 OK\r\n\r\n{TOKEN}".encode(),
        "/middle": reply("x" * 200_000 + TOKEN + "x" * 200_000),
        "/events": sse({"text": TOKEN[:11]}, {"text": TOKEN[11:]}),
    }
    outcome = project.run("""
        tests:
          - id: fail-leak
            each: {path: [gzip, utf16, phrase, trailer, hop, cut, longer, closed, none, middle, events]}
            http: {target: api, path: "/${{ vars.path }}", follow_redirects: true}
            expect: {body: wrong}
    """)
    assert all("the secret `token` leaked" in row["reason"] for row in outcome.rows.values())
    assert TOKEN[:11] not in outcome.everything


@pytest.mark.heavy
def test_mutual_tls_and_a_proxy(project):
    project.write(
        "serve.py",
        """
        import http.server, select, socket, socketserver, ssl, sys, threading

        class Page(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.wfile.write(b"HTTP/1.0 200 OK\\r\\nContent-Length: %d\\r\\n\\r\\n%s" % (len(self.path), self.path.encode()))

            def do_CONNECT(self):
                with socket.create_connection(("127.0.0.1", int(self.path.split(":")[1]))) as far:
                    self.wfile.write(b"HTTP/1.1 200 OK\\r\\n\\r\\n")
                    while data := (ready := select.select([far, self.request], [], [])[0][0]).recv(65536):
                        (self.request if ready is far else far).sendall(data)

        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile="cert.pem")
        tls.load_cert_chain("cert.pem", "key.pem")
        tls.verify_mode = ssl.CERT_REQUIRED
        secure, proxy = (socketserver.ThreadingTCPServer(("127.0.0.1", int(port)), Page) for port in sys.argv[1:])
        secure.socket = tls.wrap_socket(secure.socket, server_side=True)
        threading.Thread(target=proxy.serve_forever).start()
        secure.serve_forever()
        """,
    )
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=t"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext keyUsage=digitalSignature,keyCertSign"
    assert project.call("openssl", *request.split(), *extensions.split()).code == 0
    outcome = project.run("""
        x-tls: &tls {url: "https://127.0.0.1:${{ ports.tls }}", ca: cert.pem}
        targets:
          mutual: &mutual {<<: *tls, client_cert: cert.pem, client_key: key.pem}
          anonymous: *tls
          misnamed: {<<: *mutual, url: "https://localhost:${{ ports.tls }}"}
          tunnelled: {<<: *mutual, proxy: "http://127.0.0.1:${{ ports.proxy }}"}
          diverted: {<<: *mutual, url: "https://127.0.0.1:1", connect_to: "127.0.0.1:${{ ports.tls }}", proxy: "http://127.0.0.1:${{ ports.proxy }}"}
          proxied: {url: "${{ env.DEAD }}", proxy: "http://127.0.0.1:${{ ports.proxy }}"}
          stranded: {url: "${{ env.URL }}", proxy: "${{ env.DEAD }}"}
        services:
          tls:
            run: ["${{ run.python }}", serve.py, "${{ ports.tls }}", "${{ ports.proxy }}"]
            ready: {http: {target: mutual}}
        tests:
          - {id: pass-tunnel, http: {target: tunnelled, path: /a/../b}, expect: {body: /a/../b}}
          - {id: pass-diverted, http: {target: diverted, path: /a}, expect: {body: /a}}
          - {id: pass-proxy, http: {target: proxied, path: /a}, expect: {body: "${{ env.DEAD }}/a"}}
          - {id: error-no-client-certificate, http: {target: anonymous}, expect: {status: {not_equals: 200}}}
          - {id: error-wrong-name, http: {target: misnamed}, expect: {unreachable: true}}
          - {id: error-dead-proxy, http: {target: stranded}, expect: {unreachable: true}}
    """)
    assert "`ca`" in outcome.rows["error-wrong-name"]["reason"]


def test_half_a_surrogate_pair_in_the_name_of_an_upload(project):
    project.server.routes["/name"] = reply('{"name": "x\\ud800"}')
    project.run("""
        tests:
          - id: pass-upload
            steps:
              - {http: {target: api, path: /name}, capture: {name: {json: $.name}}}
              - http: {target: api, path: /ok, files: {f: {content: x, filename: "${{ vars.name }}"}}}
    """)
    assert b'filename="x?"' in project.server.sent("/ok")[0].body


def test_a_body_that_may_be_utf_16_and_does_not_say_so_hides_nothing(project):
    start = "a log: ".encode("utf-16-le")
    project.server.routes |= {
        "/whole": reply(start + "fine".encode("utf-16-le")),
        "/even": reply(start + b"BAD!"),
        "/odd": reply(start + b"BAD"),
        "/cut": reply(start + b"B"),
    }
    project.run("""
        x-clean: &clean {body: {not_contains: BAD}}
        tests:
          - {id: error-whole, http: {target: api, path: /whole}, expect: *clean}
          - {id: fail-even, http: {target: api, path: /even}, expect: *clean}
          - {id: fail-odd, http: {target: api, path: /odd}, expect: *clean}
          - {id: error-cut, http: {target: api, path: /cut}, expect: *clean}
    """)


def test_what_the_manual_says_is_not_read(project):
    chunked = reply(Content_Length=None, Transfer_Encoding="chunked")
    project.server.routes |= {
        "/longer": reply("fine BAD", Content_Length=4),
        "/extension": chunked + b"4;note=BAD\r\nfine\r\n0\r\n\r\n",
        "/repeated": reply('{"a": "BAD", "a": 1}'),
        "/long": reply('{"a": 1, "b": %s}' % ("1" * 4300)),
        "/too-long": reply('{"a": 1, "b": %s}' % ("1" * 4301)),
    }
    project.run("""
        tests:
          - {id: pass-longer, http: {target: api, path: /longer}, expect: {body: fine}}
          - {id: pass-extension, http: {target: api, path: /extension}, expect: {body: fine}}
          - {id: error-repeated, http: {target: api, path: /repeated}, expect: {json: {$.a: 1}}}
          - {id: pass-long, http: {target: api, path: /long}, expect: {json: {$.a: 1}}}
          - {id: fail-too-long, http: {target: api, path: /too-long}, expect: {json: {$.a: 1}}}
    """)
