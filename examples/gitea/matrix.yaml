# Private repositories on a running Gitea. The run makes two accounts and their tokens, and removes them again.
#   GITEA_URL=http://127.0.0.1:3000 GITEA_ADMIN=root GITEA_PASSWORD=… matrix prove
version: 1
name: Gitea
proof: {strict: {except: [untested]}}     # these rows are for a few of its hundreds of operations
profiles: {sandbox: {disposable: true}}   # S5 alters a write, so aim this only at a Gitea whose data may be lost
vars:
  alice: alice-${{ run.id }}
  bob: bob-${{ run.id }}
secrets: {admin: {env: GITEA_PASSWORD}, alice: {generate: 24}, bob: {generate: 24}}
targets:
  gitea:
    url: ${{ env.GITEA_URL }}/api/v1
    openapi: ${{ env.GITEA_URL }}/swagger.v1.json
    public: [GET /version, GET /settings/*, GET /*/templates*, GET /licenses*, GET /orgs, GET /users/*, GET /*/search]
witnesses:
  repos: {as: alice, http: {target: gitea, path: /user/repos}}

flows:
  account:
    with: [name, password]
    steps:
      - as: admin
        http:
          target: gitea
          path: /admin/users
          json: {username: "${{ vars.name }}", email: "${{ vars.name }}@example.com",
                 password: "${{ vars.password }}", must_change_password: false}
  token:
    with: [name, password]
    steps:
      - http:
          target: gitea
          path: /users/${{ vars.name }}/tokens
          basic: {user: "${{ vars.name }}", password: "${{ vars.password }}"}
          json: {name: matrix, scopes: [all]}
        capture: {token: {json: $.sha1, secret: true}}

x-alice: &alice {name: "${{ vars.alice }}", password: "${{ secrets.alice }}"}
x-bob: &bob {name: "${{ vars.bob }}", password: "${{ secrets.bob }}"}
x-token: &token {headers: {Authorization: "token ${{ user.token }}"}, check: {target: gitea, path: /user}}
users:
  admin: {basic: {user: "${{ env.GITEA_ADMIN }}", password: "${{ secrets.admin }}"}, sees: all}
  alice: {<<: *token, sign_in: [{use: token, with: *alice}]}
  bob: {<<: *token, sign_in: [{use: token, with: *bob}]}
setup: [{use: account, with: *alice}, {use: account, with: *bob}]
finally:                         # an account's tokens and repositories go with it
  - {as: admin, http: {target: gitea, method: DELETE, path: "/admin/users/${{ vars.alice }}?purge=true"}}
  - {as: admin, http: {target: gitea, method: DELETE, path: "/admin/users/${{ vars.bob }}?purge=true"}}

x-repo: &repo {target: gitea, path: "/repos/${{ vars.alice }}/plans"}
defaults: {as: alice}
tests:
  - id: S1
    title: Making a repository takes a token
    http: {target: gitea, path: /user/repos,
           json: {name: plans, description: "${{ private.alice }}", private: true, auto_init: true}}
    denied: [anonymous, forged]
    expect: {status: 201, changed: [repos]}
  - id: S2
    title: Only its owner reads a private repository
    needs: [S1]
    steps:
      - {http: *repo, denied: {except: [admin]}, attacks: all, expect: {json: {$.name: plans}}}
      - http: {target: gitea, path: "/repos/${{ vars.alice }}/plans/raw/README.md"}
        denied: {except: [admin]}
        attacks: all
        expect: {body: {contains: "# plans"}}
      - http: {target: gitea, path: "/repos/${{ vars.alice }}/plans/issues", json: {title: "${{ private.alice }}"}}
        capture: {index: {json: $.number}}
      - sweep: {target: gitea, as: [anonymous, alice, bob], except: [GET /licenses, GET /gitignore/templates]}
  - id: S3
    title: Only its owner deletes it
    needs: [S1]
    after: [S2]
    http: {<<: *repo, method: DELETE}
    denied: {except: [admin]}
    expect: {status: 204, changed: [repos]}
  - id: S4
    title: Only an administrator lists the accounts
    steps:
      - {as: bob, http: {target: gitea, path: /user}, expect: {json: {$.is_admin: false}}}
      - {as: admin, http: {target: gitea, path: /admin/users}, denied: {except: []}}
  - id: S5
    title: A new repository stands up to altered requests
    http: {target: gitea, path: /user/repos, json: {name: "${{ fresh }}", description: tea, private: true}}
    denied: [anonymous]
    attacks: [injection, bypass, {extra_fields: {allow: [template, default_branch, license]}}]
    expect: {changed: [repos]}
    capture: {name: {json: $.name}}
    finally: [{http: {target: gitea, method: DELETE, path: "/repos/${{ vars.alice }}/${{ vars.name }}"}}]
