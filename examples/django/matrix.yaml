# A Django site, its admin and its PostgreSQL. Needs `pip install django` and the `postgresql` extra.
#   DATABASE_URL=postgresql://user:password@127.0.0.1/notes matrix prove
version: 1
name: Notes on Django
vars: {bug: ""}
mutants:
  no-csrf: {vars: {bug: no_csrf}, caught_by: [S1]}
  any-owner: {vars: {bug: any_owner}, caught_by: [S2, S3]}
  deletes-first: {vars: {bug: deletes_first}, caught_by: [S3]}
  open-admin: {vars: {bug: open_admin}, caught_by: [S4]}
secrets: {password: {generate: 24}}
services:
  site:
    run: ["${{ run.python }}", -m, notes, "${{ ports.site }}"]
    env: {ADMIN_PASSWORD: "${{ secrets.password }}", NOTES_BUG: "${{ vars.bug }}"}
    ready: {http: {target: site, path: /login/}}
targets:
  site:
    url: http://127.0.0.1:${{ ports.site }}
    refused: [{status: [403, 404]}, {status: 302, headers: {Location: {contains: "/login/?next="}}}]
databases: {main: {url: "${{ env.DATABASE_URL }}"}}
witnesses: {notes: {sql: {database: main, query: select * from notes_note}}}

x-csrf: &csrf {csrfmiddlewaretoken: "${{ user.csrf }}"}
flows:
  login:
    with: [name]
    steps:
      - form: {target: site, path: "/login/?next=/notes/",
               fields: {username: "${{ vars.name }}", password: "${{ secrets.password }}"}}
        expect: {cookies: {sessionid: {http_only: true}}}
        capture: {csrf: {regex: 'csrfmiddlewaretoken" value="(\w+)'}}
  account:
    with: [name]
    steps:
      - form: {target: site, path: /admin/auth/user/add/, fields: {username: "${{ vars.name }}",
               password1: "${{ secrets.password }}", password2: "${{ secrets.password }}"}}
  note:
    steps:
      - form: {<<: &list {target: site, path: /notes/}, fields: {text: "${{ private.alice }}"}}
        capture: {note: {regex: '/notes/(\d+)'}}

x-user: &user {check: *list, sign_out: [{http: {target: site, path: /logout/, form: *csrf}, expect: {status: 302}}]}
users:
  admin: {<<: *user, sign_in: [{use: login, with: {name: admin}}], sees: all}
  alice: {<<: *user, sign_in: [{use: login, with: &alice {name: "alice-${{ run.id }}"}}]}
  bob: {<<: *user, sign_in: [{use: login, with: &bob {name: "bob-${{ run.id }}"}}]}
setup: [{as: admin, use: account, with: *alice}, {as: admin, use: account, with: *bob}]
finally:                                 # deletes all the accounts that this search finds, and their notes
  - as: admin
    http: {target: site, path: "/admin/auth/user/?q=${{ run.id }}",
           form: {<<: *csrf, action: delete_selected, select_across: 1, _selected_action: 0, post: "yes"}}
    expect: {status: 302}

defaults: {as: alice}
tests:
  - {id: S1, title: Adding a note takes a session and its CSRF token, as: bob,
     http: {<<: *list, form: {<<: *csrf, text: tea}},
     denied: [anonymous, forged, cross_site], attacks: all, expect: {status: 302, changed: [notes]}}
  - id: S2
    title: Only its owner reads a note
    steps:
      - use: note
      - http: {target: site, path: "/notes/${{ vars.note }}/"}
        denied: [bob, anonymous, forged]
        attacks: all
        expect: {body: {contains: "${{ private.alice }}"}}
      - http: *list
      - sweep: site
  - id: S3
    title: Only its owner deletes a note
    steps:
      - use: note
      - http: {target: site, path: "/notes/${{ vars.note }}/delete/", form: *csrf}
        denied: [bob, anonymous, forged, cross_site]
        expect: {status: 302, changed: [notes]}
  - {id: S4, title: Only staff enter the admin, as: admin,
     http: {target: site, path: /admin/}, denied: {except: []}, expect: {body: {contains: Site administration}}}
