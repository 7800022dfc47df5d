targets:
  store: {url: "http://127.0.0.1:${{ ports.store }}"}

witnesses:
  store: {http: {target: store, path: /}}

services:
  store:
    run: ["${{ run.python }}", ../support/store.py, "${{ ports.store }}"]
    ready: {http: {target: store, path: /}}
