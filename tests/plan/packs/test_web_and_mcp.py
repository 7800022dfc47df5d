import sys

import pytest

from tests.support import ROOT, CatchAll, reply

pytestmark = pytest.mark.heavy

SAFE = {"X_Content_Type_Options": "nosniff"}
PAGE = {"Content_Type": "text/html", **SAFE}
WEB = "tests: [{id: S1, abuse: web@1, with: {target: api, path: /}}]"
NGINX = """
daemon off;
pid nginx.pid;
events {}
http {
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  types {text/html html;}
  server {listen 127.0.0.1:PORT ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem; root site; HARDENING}
}
"""
HARDENING = """
  add_header X-Content-Type-Options nosniff always;
  add_header Content-Security-Policy "frame-ancestors 'self'" always;
  add_header Strict-Transport-Security max-age=31536000 always;
  add_header Set-Cookie "sid=1; Secure; HttpOnly; SameSite=Lax";
  location ~ /\\. {return 404;}
  location / {try_files $uri /index.html;}
"""


def failed(outcome):
    assert set(outcome.verdicts.values()) <= {"pass", "fail", "skipped"}, outcome.text
    assert all("every other cookie" in caveat["text"] for caveat in outcome.results["caveats"]), outcome.text
    return {name.removeprefix("S1/") for name, verdict in outcome.verdicts.items() if verdict == "fail"}


def test_probes_that_do_not_apply_hold_up_no_proof_and_the_root_is_tried(project):
    project.server.routes |= {"/app/": reply({}, **SAFE), "/.env": reply("KEY=abcdefgh12")}
    rows = "targets: {app: {url: '${{ env.URL }}/app'}}\ntests: [{id: S1, abuse: web@1, with: {target: app, path: /}, pass_rate: 0.5}]"
    assert failed(project.run(rows)) == {"file-env"}
    del project.server.routes["/.env"]
    project.matrix("keygen", "k")
    outcome = project.run(rows, "--key", "k.key", command="prove")
    skipped = {name.removeprefix("S1/") for name, verdict in outcome.verdicts.items() if verdict == "skipped"}
    assert skipped == {"header-framing", "header-hsts", "cookie-http-only", "cookie-secure", "cookie-same-site"}
    assert outcome.code == 0 and "plain HTTP" in outcome.rows["S1/header-hsts"]["reason"]
    assert project.matrix("verify", "out", "--key", "k.pub", "--require", "S1").code == 0


def reflecting(request):
    origin = request.headers.get("origin")
    return reply({}, Access_Control_Allow_Origin=origin, Access_Control_Allow_Credentials="true", **SAFE)


COOKIES = "csrftoken=a; Expires=Wed, 01 Jan 2031 00:00:00 GMT\r\nSet-Cookie: sessionid=b; Expires=Wed, 01 Jan 2031 00:00:00 GMT"
TRACE = '  File "app.py", line 3, in handle'


@pytest.mark.parametrize(
    ("routes", "found"),
    [
        (
            {"/": reply({}, Access_Control_Allow_Origin="*", Set_Cookie=COOKIES + "; HttpOnly; SameSite=Lax", **SAFE)},
            set(),
        ),
        (CatchAll({"/": reply("<html>\nA=1\n[core]</html>", X_Frame_Options="DENY", **PAGE)}), set()),
        (
            {"/": reply("<html>", Content_Security_Policy="frame-ancestors *", Content_Type="text/html")},
            {"header-framing", "header-nosniff"},
        ),
        (
            {"/": reply({}, Set_Cookie=COOKIES + "\r\nSet-Cookie: c=d; HttpOnly; SameSite=Lax", **SAFE)},
            {"cookie-http-only", "cookie-same-site"},
        ),
        (
            {"/": reflecting, "/matrix-no-such-route": reply(TRACE, 500)},
            {"cors-foreign", "cors-null", "trace-missing-route"},
        ),
    ],
)
def test_web(project, routes, found):
    project.server.routes = routes
    assert failed(project.run(WEB)) == found


@pytest.mark.parametrize(
    ("hardening", "found"),
    [
        (HARDENING, set()),
        (
            "add_header Set-Cookie a=1;",
            {
                "header-nosniff",
                "header-framing",
                "header-hsts",
                "cookie-secure",
                "file-env",
                "file-git-head",
                "file-git-config",
            },
        ),
    ],
    ids=["hardened", "as-it-comes"],
)
def test_web_against_nginx(project, program, hardening, found):
    subject = ("-subj", "/CN=x", "-addext", "subjectAltName=IP:127.0.0.1", "-pkeyopt", "ec_paramgen_curve:P-256")
    project.call(
        program("openssl"),
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-nodes",
        "-keyout",
        "key.pem",
        "-out",
        "cert.pem",
        *subject,
    )
    for name, text in {"index.html": "<html>", ".env": "DB_HOST=db"}.items():
        project.write(f"site/{name}", text)
    project.call("git", "init", "-q", "site")
    project.write("template.conf", "master_process off;" + NGINX.replace("HARDENING", hardening))
    rows = """
        targets: {site: {url: "https://127.0.0.1:${{ ports.site }}", ca: cert.pem}}
        services:
          nginx:
            run: sed "s/PORT/$PORT/" template.conf > nginx.conf; exec "$NGINX" -p . -e stderr -c "$PWD/nginx.conf"
            env: {PORT: "${{ ports.site }}"}
            ready: {http: {target: site}}
        tests: [{id: S1, abuse: web@1, with: {target: site, path: /}}]
    """
    assert failed(project.run(rows, NGINX=program("nginx"))) == found


def test_mcp_against_the_filesystem_server(project, program):
    rows = 'servers: {files: {run: ["${{ env.SERVER }}", .]}}\ntests: [{id: S1, abuse: mcp@1, with: {server: files}}]'
    assert project.run(rows, SERVER=program("mcp-server-filesystem")).verdicts == {
        "S1/control": "pass",
        "S1/invisible-characters": "pass",
    }


@pytest.mark.parametrize(
    ("kind", "found"), [("sound", set()), ("weak", {"no-token", "foreign-origin", "invisible-characters"})]
)
def test_mcp_against_the_sdk_over_http(project, kind, found):
    rows = """
        services:
          tools:
            run: ["${{ env.PYTHON }}", "${{ env.SERVER }}", "${{ ports.mcp }}", "${{ env.KIND }}"]
            ready: {http: {url: "http://127.0.0.1:${{ ports.mcp }}/"}, expect: {status: [401, 404]}}
        servers: {tools: {url: "http://127.0.0.1:${{ ports.mcp }}/mcp", headers: {Authorization: "Bearer ${{ secrets.token }}"}}}
        tests: [{id: S1, abuse: mcp@1, with: {server: tools}}]
    """
    assert (
        failed(project.run(rows, PYTHON=sys.executable, SERVER=str(ROOT / "tests/plan/packs/mcp_server.py"), KIND=kind))
        == found
    )


@pytest.mark.parametrize(("flags", "blind"), [("", 2), ("; HttpOnly; SameSite=Lax", 0)])
def test_no_name_excuses_a_cookie(project, server, flags, blind):
    server.routes["/"] = reply({}, Set_Cookie=f"shopper=b{flags}", **SAFE)
    assert len(project.run(WEB, "S1/cookie-*").results["caveats"]) == blind
