# Horizontal rows check each service boundary by itself. Each calls a script, which exits 1 and says what is wrong.

x-check: &check
  env: {WORKSPACE_FAULTS: "${{ vars.faults }}"}

tests:
  - id: H1
    title: Platform static
    description: Sources parse, no local profile points an app at production, and every host can be classified.
    shell: {<<: *check, run: ["${{ run.python }}", checks/platform_static.py]}

  - id: H2
    title: Env safety
    description: In a local profile, the only deployed host is the Hub's relay.
    shell: {<<: *check, run: ["${{ run.python }}", checks/env_safety.py]}

  - id: H3
    title: Config contract
    description: Worker-facing, internal, browser, relay and downstream URLs stay apart.
    shell: {<<: *check, run: ["${{ run.python }}", checks/config_contract.py]}

  - id: H4
    title: Release gate
    description: The static checks, smokes and gateway contract pass, and the sources are clean.
    shell: {<<: *check, run: ["${{ run.python }}", checks/release_gates.py]}

  - id: H5
    title: Ontology catalog
    description: Every action has a known entity, a supported risk policy and a real route.
    shell: {<<: *check, run: ["${{ run.python }}", checks/ontology_catalog.py]}

  - id: H6
    title: Assistant action caller
    description: A write reaches the adapter only with the token of its preview.
    shell: {<<: *check, run: ["${{ run.python }}", checks/action_caller.py]}

  - id: H7
    title: Assistant executor
    description: A destructive action is blocked, and an allowed one carries the internal bearer.
    shell: {<<: *check, run: ["${{ run.python }}", checks/assistant_executor.py]}

  - id: H8
    title: Assistant run profile
    description: The run profile has its grants and actions, and its diagnostics are redacted.
    shell: {<<: *check, run: ["${{ run.python }}", checks/run_profile.py]}

  - id: H9
    title: Engine build
    description: Engine's page and its bridge to the Assistant build.
    shell: {<<: *check, run: ["${{ run.python }}", checks/engine_build.py]}

  - id: H10
    title: Launcher assistant admin contract
    description: Admin routes are guarded, scoped and idempotent, and no hard delete is assistant-ready.
    shell: {<<: *check, run: ["${{ run.python }}", checks/launcher_contract.py]}
