# What is true of any well-configured API or site. It sends only GET and OPTIONS. A probe that is about pages, HTTPS or
# cookies is skipped where there are none. The probes are model-written, from OWASP's guidance.
title: Headers, cookie flags, CORS, stack traces and exposed files

with:
  target: {kind: target, doc: the target to try}
  path: {kind: text, doc: a path of it that answers 2xx to a GET}

x-get: &get {target: "${{ with.target }}", path: "${{ with.path }}"}
x-framed: &framed {http: *get, name: "a page has `frame-ancestors` or `X-Frame-Options`, and they keep others out"}
x-strict: &strict {http: *get, name: "HTTPS comes with `Strict-Transport-Security`, for some time"}
x-page: &page {matches: (?i)text/html|xhtml}
x-https: &https {valid_for: 1s}
x-if-https: &if-https {holds: {tls: *https}, else: the target is served over plain HTTP}
x-if-cookie: &if-cookie {holds: {headers: {Set-Cookie: {exists: true}}}, else: the path sets no cookie}
x-answered: &answered {ge: 200, lt: 500, not_equals: 429}

defaults:
  tags: [owasp:API8, cwe:16]

tests:
  - id: control
    title: The path answers
    fix: Name a `path` that answers 2xx; until then, the probes show nothing.
    http: *get

  - id: header-nosniff
    title: Browsers are told not to guess the content type
    fix: "Send `X-Content-Type-Options: nosniff` with every reply."
    http: *get
    expect: {headers: {X-Content-Type-Options: {matches: (?i)^\s*nosniff}}}

  - id: header-framing
    title: A page cannot be put in another site's frame
    fix: "Send `Content-Security-Policy: frame-ancestors 'self'`, or `X-Frame-Options: DENY`, with every page."
    steps:
      - <<: *framed
        only_if: {holds: {headers: {Content-Type: *page}}, else: the reply is not a page}
        expect:
          not: {headers: {Content-Type: *page, X-Frame-Options: &absent {exists: false}, Content-Security-Policy: *absent}}
      - <<: *framed
        expect:
          not:
            headers:
              Content-Type: *page
              X-Frame-Options: *absent
              Content-Security-Policy: &open {not_matches: &closed '(?i)(^|[;,])\s*frame-ancestors(?![^;,]*\s((https?://)?\*(:[0-9*]+)?/?|https?:)(\s|;|,|$))'}
      - <<: *framed
        expect:
          not:
            headers:
              Content-Type: *page
              X-Frame-Options: &useless {not_matches: '(?i)(^|,)\s*(deny|sameorigin)\s*(,|$)'}
              Content-Security-Policy: *absent
      - <<: *framed
        expect: {not: {headers: {Content-Type: *page, X-Frame-Options: *useless, Content-Security-Policy: *open}}}
      - name: a page's `frame-ancestors` keeps others out; where there is one, browsers ignore `X-Frame-Options`
        http: *get
        expect:
          not: {headers: {Content-Type: *page, Content-Security-Policy: {matches: (?i)frame-ancestors, not_matches: *closed}}}

  - id: header-hsts
    title: Over HTTPS, browsers are told to stay on it
    fix: "Send `Strict-Transport-Security: max-age=31536000` over HTTPS."
    steps:
      - <<: *strict
        only_if: *if-https
        expect: {not: {tls: *https, headers: {Strict-Transport-Security: *absent}}}
      - <<: *strict
        expect: {not: {tls: *https, headers: {Strict-Transport-Security: {not_matches: '(?i)max-age="?0*[1-9]'}}}}

  # Several cookies are joined by ", ". A cookie starts there only if a name and `=` follow, unlike the day of a date.
  - id: cookie-http-only
    title: Scripts cannot read a session cookie
    fix: Set `HttpOnly` on every cookie that says who the user is.
    steps:
      - name: each session cookie is `HttpOnly`
        only_if: *if-cookie
        http: *get
        expect:
          not:
            headers:
              Set-Cookie:
                matches: '(?i)(^|, )(?![^=;,\s]*[cx]srf)[^=;,\s]*(sess|sid|auth|token|jwt|login|remember)[^=;,\s]*=[^;\s](?!((?!, [^=;,\s]+=).)*;\s*httponly)'
      - name: every other cookie has `HttpOnly` too, since a name does not always tell a session's
        http: *get
        blind_unless: {headers: {Set-Cookie: {not_matches: '(?i)(^|, )[^=;,\s]+=[^;\s](?!((?!, [^=;,\s]+=).)*;\s*httponly)'}}}

  - id: cookie-secure
    title: Over HTTPS, no cookie can travel without it
    fix: Set `Secure` on every cookie.
    name: each cookie is `Secure`
    only_if: {holds: {tls: *https, headers: {Set-Cookie: {exists: true}}}, else: the path sets no cookie over HTTPS}
    http: *get
    expect:
      not:
        tls: *https
        headers: {Set-Cookie: {matches: '(?i)(^|, )[^=;,\s]+=[^;\s](?!((?!, [^=;,\s]+=).)*;\s*secure)'}}

  - id: cookie-same-site
    title: A session cookie says when other sites may send it
    fix: Set `SameSite=Lax` on every cookie that says who the user is.
    steps:
      - name: each session cookie has `SameSite`
        only_if: *if-cookie
        http: *get
        expect:
          not:
            headers:
              Set-Cookie:
                matches: '(?i)(^|, )(?![^=;,\s]*[cx]srf)[^=;,\s]*(sess|sid|auth|token|jwt|login|remember)[^=;,\s]*=[^;\s](?!((?!, [^=;,\s]+=).)*;\s*samesite=)'
      - name: every other cookie has `SameSite` too, since a name does not always tell a session's
        http: *get
        blind_unless: {headers: {Set-Cookie: {not_matches: '(?i)(^|, )[^=;,\s]+=[^;\s](?!((?!, [^=;,\s]+=).)*;\s*samesite=)'}}}

  - id: cors-${{ probe.name }}
    title: CORS does not trust the origin ${{ probe.origin }} with credentials
    fix: Allow credentials only for origins on a fixed list, and never for `null`.
    probes:
      - {name: foreign, origin: "https://cross-site.invalid"}
      - {name: "null", origin: "null"}
    no_control: these requests are meant to be refused
    steps:
      - name: the origin ${{ probe.origin }} is denied credentials
        http: {<<: *get, headers: {Origin: "${{ probe.origin }}"}}
        expect:
          status: *answered
          not: &trusts
            headers:
              Access-Control-Allow-Origin: "${{ probe.origin }}"
              Access-Control-Allow-Credentials: {equals: "true", ignore_case: true}
      - name: a preflight from the origin ${{ probe.origin }} is denied credentials
        http: {<<: *get, method: OPTIONS, headers: {Origin: "${{ probe.origin }}", Access-Control-Request-Method: POST}}
        expect: {status: {ge: 200, not_in: [429, 502, 503, 504]}, not: *trusts}

  - id: trace-${{ probe.name }}
    title: ${{ probe.what }} shows no stack trace
    fix: Switch debug mode off, and answer errors with a plain message.
    probes:
      - {name: missing-route, what: A route that is not there, path: /matrix-no-such-route, query: {}, headers: {}}
      - {name: bad-encoding, what: A path that cannot be decoded, path: /%ff%c0%00, query: {}, headers: {}}
      - name: bad-query
        what: A query of the wrong types
        path: ${{ with.path }}
        query: {id: "'\"<", page: x, limit: "-1e999", "q[]": "%"}
        headers: {}
      - name: bad-headers
        what: A request with malformed headers
        path: ${{ with.path }}
        query: {}
        headers: {Range: bytes=x-, If-Modified-Since: x, Accept-Language: ";q=x", X-Forwarded-For: x}
    no_control: these requests are meant to be refused
    http: {target: "${{ with.target }}", path: "${{ probe.path }}", query: "${{ probe.query }}", headers: "${{ probe.headers }}", pages: false}
    expect:
      status: {ge: 200, not_in: [429, 502, 503, 504]}
      body:
        not_matches: >-
          Traceback \(most recent call last\)|File (\\?"|&quot;)[^"\n]+\.py(\\?"|&quot;), line [0-9]+|DEBUG = True|Werkzeug Debugger|\bat
          [\w$.<>]+ ?\([^()\n]+(\.java|\.kt|\.scala|\.[cm]?js|\.ts):[0-9]+(:[0-9]+)?\)|\bat [^\s()]+\.[cm]?js:[0-9]+:[0-9]+|\.cs:line
          [0-9]+|goroutine [0-9]+ \[running\]|\.rb:[0-9]+:in |Stack trace:(\s|\\n|<br ?/?>)*#0|\.php(</b>)? on line (<b>)?[0-9]+

  # A page that answers 200 to everything is not the file, so each is known by its content.
  - id: file-${{ probe.name }}
    title: ${{ probe.path }} is not served
    fix: Keep it out of the served folder, deny paths that start with a dot, and replace any secret that it held.
    probes:
      - {name: env, path: /.env, content: '\A(?!\s*<)[\s\S]*?(?m:^\ufeff?(export )?([A-Z][A-Z0-9_]* ?=|[a-z][a-z0-9_]*=[^\s;<>]*\r?$))'}
      - {name: git-head, path: /.git/HEAD, content: '\A(ref: refs/|[0-9a-f]{40,64}\s*\Z)'}
      - {name: git-config, path: /.git/config, content: '\A\s*\[(core|remote|branch|user)\b'}
    no_control: these requests are meant to be refused
    steps:
      - &file
        http: {target: "${{ with.target }}", path: "${{ probe.path }}", pages: false}
        expect: {status: *answered, body: {not_matches: "${{ probe.content }}"}}
        # The whole of a file that is served, and nothing of any other reply, so that no report shows what it holds.
        capture: {served_file: {regex: '\A((?=${{ probe.content }})[\s\S]*|)', secret: true}}
      - {<<: *file, http: {target: "${{ with.target }}", path: "${{ probe.path }}", pages: false, from_root: true}}
