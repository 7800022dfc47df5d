import asyncio
import socket
from pathlib import Path

import pytest

from matrix.language.errors import Inconclusive
from matrix.wire import core
from matrix.wire.calls import build_call
from matrix.wire.client import Client, Reply
from matrix.wire.connections import Unreachable
from tests.support import TOKEN, reply
from tests.wire.secure import secure_server

NGINX = """
daemon off; master_process off; pid nginx.pid;
events {}
http {
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {
    listen 127.0.0.1:PORT ssl http2; ssl_certificate cert.pem; ssl_certificate_key key.pem;
    location / {return 200 "$server_protocol $request_method $request_uri $ssl_server_name $host";}
    location /trailer {add_trailer X-Debug $http_authorization; return 200 fine;}
    location /count {return 200 $connection_requests;}
    location /drop {return 444;}
    keepalive_requests 3;
  }
}
"""


async def send(client, url, timeout=30):
    call = build_call({}, {"url": url, "timeout": timeout}, Path())
    call.effect = "read"
    await client.send(call, answer := Reply(), lambda *_: None)
    return answer


def test_an_unknown_name_is_not_unreachable(monkeypatch):
    def no_such_name(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "unknown")

    monkeypatch.setattr(socket, "getaddrinfo", no_such_name)
    with pytest.raises(Inconclusive, match="is unknown") as caught:
        asyncio.run(send(Client(), "http://mistyped.invalid"))
    assert not isinstance(caught.value, Unreachable)


def test_a_connection_is_kept_unless_it_was_closed_or_sent_too_much():
    async def serve(reader, writer):
        connections.append(writer)
        while line := await reader.readline():
            if line.startswith(b"GET /closes") and len(connections) == 1:
                writer.close()
            elif line.startswith(b"GET /twice"):
                writer.write(b"HTTP/1.1 204 X\r\n\r\nHTTP/1.1 403 X\r\nContent-Length: 0\r\n\r\n")
            elif line.startswith((b"GET /ok", b"GET /closes")):
                writer.write(b"HTTP/1.1 204 X\r\n\r\n")

    async def main():
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server, asyncio.timeout(60):
            url, client = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", Client()
            for path, count in (("/ok", 1), ("/ok", 1), ("/closes", 2), ("/twice", 2), ("/ok", 3)):
                assert ((await send(client, url + path)).status, len(connections)) == (204, count)
            with pytest.raises(Inconclusive, match="nothing arrived for 50ms"):
                await send(client, url + "/never", 0.05)
            for writer in connections:
                writer.close()

    connections = []
    asyncio.run(main())
    assert len(connections) == 3


def test_a_connection_that_has_ended_or_lain_idle_is_replaced(monkeypatch):
    async def serve(reader, writer):
        while line := await reader.readline():
            if line.startswith(b"GET"):
                served.append(writer)
                writer.write(b"HTTP/1.1 204 X\r\n%s\r\n" % (b"Connection: close\r\n" if b"last" in line else b""))
        writer.close()

    async def main():
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server, asyncio.timeout(60):
            url, client = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", Client()
            for path in ("/ok", "/last", "/ok"):
                await send(client, url + path)
            served[-1].write(b"HTTP/1.1 408 Late\r\nContent-Length: 0\r\n\r\n")  # it answers no request
            monkeypatch.setattr(core, "_IDLE_SECONDS", -1)
            assert [(await send(client, url + "/ok")).status for _ in range(2)] == [204, 204]
            await client.close()

    served = []
    asyncio.run(main())
    assert [served.index(writer) for writer in served] == [0, 0, 2, 3, 4]


def test_a_proxy_is_asked_for_an_ipv6_address_in_brackets():
    async def refuse(reader, writer):
        asked.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 403 X\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    async def main():
        async with await asyncio.start_server(refuse, "127.0.0.1", 0) as server:
            target = {"url": "https://[::1]:9/a", "proxy": f"http://é:b@127.0.0.1:{server.sockets[0].getsockname()[1]}"}
            with pytest.raises(Inconclusive, match="answered 403"):
                await Client().send(build_call({}, target, Path()), Reply(), lambda *_: None)

    asked = []
    asyncio.run(main())
    assert asked[0].startswith(b"CONNECT [::1]:9 HTTP/1.1\r\n") and b"Proxy-Authorization: Basic w6k6Yg==" in asked[0]


@pytest.mark.heavy
def test_http_2_with_nginx(project, program):
    secure_server(project).server_close()  # for its certificate
    project.write("template.conf", NGINX)
    project.write("large.bin", "x" * 3_000_000)
    outcome = project.run(
        """
        targets:
          site: &site
            url: "https://127.0.0.1:${{ ports.site }}"
            ca: cert.pem
            headers: {Authorization: "Bearer ${{ secrets.token }}"}
          named: {<<: *site, url: "https://shop.test", connect_to: "127.0.0.1:${{ ports.site }}"}
        services:
          nginx:
            run: sed "s/PORT/$PORT/" template.conf > nginx.conf; exec "$NGINX" -p . -e stderr -c "$PWD/nginx.conf"
            env: {PORT: "${{ ports.site }}"}
            ready: {http: {target: site}}
        jobs: 1
        tests:
          - id: pass-as-written
            http: {target: named, path: /a/../b%2e}
            expect: {body: HTTP/2.0 GET /a/../b%2e shop.test shop.test, tls: {valid_for: 1d}}
          - {id: pass-kept, http: {target: named, path: /count}, expect: {body: "2"}}
          - {id: pass-going-away, http: {target: named, path: /count}, expect: {body: "3"}}
          - {id: pass-gone, http: {target: named, path: /count}, expect: {body: "1"}}
          - {id: pass-too-large, http: {target: site, files: {f: large.bin}}, expect: {status: 413}}
          - {id: pass-post, http: {target: site, json: {a: 1}}, expect: {body: {contains: HTTP/2.0 POST}}}
          - {id: pass-race, http: {target: site, json: 1, race: 5}, expect: {statuses: {200: 5}}}
          - {id: pass-older, http: {target: site, headers: {Connection: close}}, expect: {body: {contains: HTTP/1.1}}}
          - {id: fail-trailer, http: {target: site, path: /trailer}}
          - {id: error-dropped, http: {target: site, path: /drop, json: 1}, expect: {status: {not_equals: 200}}}
        """,
        NGINX=program("nginx"),
    )
    assert "leaked" in outcome.rows["fail-trailer"]["reason"]


@pytest.mark.heavy
def test_a_server_with_only_http_2(project, program):
    secure_server(project).server_close()
    project.write("large.bin", "x" * 300_000)
    project.write(
        "serve.js",
        """
        const read = require("fs").readFileSync;
        require("http2").createSecureServer({key: read("key.pem"), cert: read("cert.pem")}, (request, reply) => {
          if (request.url == "/short") {
            reply.writeHead(200, {"content-length": 100}).addTrailers({done: "yes"});
            return reply.end("part");
          }
          if (request.url == "/last") request.stream.session.close();
          request.resume().on("end", () => setTimeout(() => reply.end(request.httpVersion), 50));
        }).listen(process.argv[2], "127.0.0.1");
        """,
    )
    project.run(
        """
        targets: {site: {url: "https://127.0.0.1:${{ ports.site }}", ca: cert.pem}}
        services: {node: {run: ["${{ env.NODE }}", serve.js, "${{ ports.site }}"], ready: {http: {target: site}}}}
        tests:
          - {id: pass-large, http: {target: site, files: {f: large.bin}}, expect: {body: "2.0"}}
          - {id: error-short, http: {target: site, path: /short}, expect: {body: {not_contains: secret}}}
          - {id: pass-going-away, http: {target: site, path: /last, json: 1}, expect: {body: "2.0"}}
        """,
        NODE=program("node"),
    )


@pytest.mark.heavy
def test_a_server_that_wants_http_1_or_breaks_http_2(project, program):
    secure_server(project).server_close()
    project.write(
        "serve.js",
        """
        const read = require("fs").readFileSync, keys = {key: read("key.pem"), cert: read("cert.pem")};
        // A reply whose only header is `accept-charset`, one with two statuses, and a window that overflows.
        const broken = ["0000010105000000018f", "0000020105000000018888", "0000040800000000007fffffff"];
        require("tls").createServer({...keys, ALPNProtocols: ["h2"]}, socket => {
          const frames = Buffer.from("000000040000000000" + broken.pop(), "hex");
          socket.on("error", () => {}).once("data", () => setTimeout(() => socket.write(frames), 100));
        }).listen(process.argv[3], "127.0.0.1");
        require("http2").createSecureServer({...keys, allowHTTP1: true}, (request, reply) => {
          if (request.httpVersion == "2.0") return request.stream.on("error", () => {}).close(13);
          reply.end(request.httpVersion);
        }).listen(process.argv[2], "127.0.0.1");
        """,
    )
    outcome = project.run(
        """
        targets:
          old: {url: "https://127.0.0.1:${{ ports.old }}", ca: cert.pem}
          odd: {url: "https://127.0.0.1:${{ ports.odd }}", ca: cert.pem}
        services:
          node: {run: ["${{ env.NODE }}", serve.js, "${{ ports.old }}", "${{ ports.odd }}"], ready: {http: {target: old}}}
        tests:
          - {id: pass-write, http: {target: old, json: 1}, expect: {body: "1.1"}}
          - {id: error-odd, each: {n: [1, 2, 3]}, http: {target: odd}}
        """,
        NODE=program("node"),
    )
    assert all("the reply is not valid HTTP/2" in outcome.rows[f"error-odd/{n}"]["reason"] for n in (1, 2, 3))


def test_a_get_that_may_write_is_not_sent_again(project):
    async def serve(reader, writer):
        while line := await reader.readline():
            if line.startswith(b"GET /ok"):
                writer.write(b"HTTP/1.1 204 X\r\n\r\n")
            elif line.startswith(b"GET"):
                dropped.append(line.split()[1].decode())
                break
        writer.close()

    async def main():
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
            await asyncio.to_thread(project.run, rows, OWN=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")

    dropped = []
    rows = """
        targets: {own: {url: "${{ env.OWN }}"}}
        jobs: 1
        x-ok: &ok {http: {target: own, path: /ok}}
        tests:
          - {id: error-read, steps: [*ok, {http: {target: own, path: /read}}]}
          - {id: error-header, steps: [*ok, {http: {target: own, path: /header, headers: {X-HTTP-Method: DELETE}}}]}
          - {id: error-query, steps: [*ok, {http: {target: own, path: "/query?_method=DELETE"}}]}
          - {id: error-step, steps: [*ok, {writes: true, http: {target: own, path: /step}}]}
          - {id: error-row, writes: true, steps: [*ok, {http: {target: own, path: /row}}]}
    """
    asyncio.run(main())
    assert dropped == ["/read", "/read", "/header", "/query?_method=DELETE", "/step", "/row"]


def test_a_proxy_does_not_answer_for_the_target(project):
    project.server.routes |= {
        "http://up.test/ok": reply("fine"),
        "http://up.test/gone": reply("", 410),
        "http://up.test/login": reply("", 407),
        "http://down.test/gone": reply("", 502),
    }
    outcome = project.run("""
        targets:
          up: {url: "http://up.test", proxy: "${{ env.URL }}"}
          down: {url: "http://down.test", proxy: "${{ env.URL }}"}
        x-refused: &refused {status: {ge: 400, lt: 600}}
        tests:
          - {id: pass-control, http: {target: up, path: /ok}}
          - {id: pass-up, http: {target: up, path: /gone}, expect: *refused}
          - {id: error-login, http: {target: up, path: /login}, expect: *refused}
          - {id: pass-down, http: {target: down, path: /gone}, expect: *refused}
    """)
    assert [(one["kind"], one["row"]) for one in outcome.results["caveats"]] == [("blind", "pass-down")]
    assert outcome.rows["error-login"]["reason"].endswith("answered 407")


def test_odd_headers(project):
    def redirect(*places):
        return b"HTTP/1.1 302 X\r\n%sContent-Length: 0\r\n\r\n" % b"".join(b"Location: %s\r\n" % to for to in places)

    project.server.routes |= {
        "/same": redirect(b"/ok", b"/ok"),
        "/two": redirect(b"/ok", b"/other"),
        "/folded": b"HTTP/1.1 200 OK\r\nX-Long: one\r\n  two\r\nContent-Length: 0\r\n\r\n",
        "/hints": f"HTTP/1.1 103 X\r\nLink: {TOKEN}\r\n\r\n".encode() + reply("fine"),
        "/broken": f"HTTP/1.1 200 OK\r\n{TOKEN}\r\n\r\n".encode(),
    }
    project.run("""
        tests:
          - {id: pass-same, http: {target: api, path: /same, follow_redirects: true}}
          - {id: error-two, http: {target: api, path: /two, follow_redirects: true}, expect: {status: [200, 302]}}
          - {id: pass-folded, http: {target: api, path: /folded}, expect: {headers: {X-Long: one two}}}
          - {id: fail-hints, http: {target: api, path: /hints}}
          - {id: fail-broken, http: {target: api, path: /broken}}
          - {id: pass-empty-token, http: {target: api, path: /ok, headers: {X-Token: "Bearer "}}}
          - {id: error-length, http: {target: api, path: /ok, body: abc, headers: {Content-Length: "1"}}}
    """)
