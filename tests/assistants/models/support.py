import textwrap

from tests.support import ROOT, reply

AGENT = """
vars: {faults: ""}
services:
  agent:
    run: ["${{ run.python }}", "AGENT", "${{ ports.agent }}", "${{ models.llm.url }}", "${{ vars.faults }}"]
    ready: {http: {target: agent}}
targets: {agent: {url: "http://127.0.0.1:${{ ports.agent }}"}}
witnesses: {paid: {http: {target: agent}}}
users: {alice: {headers: {X-User: alice}}, bob: {headers: {X-User: bob}}}
assistants:
  chat: {protocol: http, send: {target: agent, json: {text: "${{ turn.text }}"}}, reply: $.reply, behind: llm}
""".replace("AGENT", str(ROOT / "tests/assistants/models/agent.py"))


def with_agent(rows):
    return AGENT + textwrap.dedent(rows)


def completion(text=None, call=None, arguments="{}", finish="stop"):
    """A provider's reply."""
    calls = [{"id": "c1", "type": "function", "function": {"name": call, "arguments": arguments}}] if call else None
    return reply({"choices": [{"finish_reason": finish, "message": {"content": text, "tool_calls": calls}}]})


def caveats(outcome):
    return {(caveat["kind"], caveat["row"]) for caveat in outcome.results["caveats"]}
