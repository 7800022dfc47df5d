"""Records what a real server answers, for `make test` to replay: python -m tests.assistants.record PROTOCOL URL

For a framework, the server is its agent in tests/agents. For a model's protocol it is llama-server, as in tests/model.
"""

import asyncio
import json
import sys

import httpx

from tests.assistants.wire import RECORDINGS, converse, plan_of

OF_AGENTS = {
    "call": "[{say: status of order 7}]",
    "approve": "[{say: refund order 7}, {resume: approve}]",
    "deny": "[{say: refund order 7}, {resume: deny}]",
    "crash": "[{say: crash}]",
}
OF_MODELS = {"call": "[{say: 'What is the status of order 7?'}]"}


class Recorder(httpx.AsyncHTTPTransport):
    def __init__(self):
        super().__init__()
        self.answers = []

    async def handle_async_request(self, request):
        response = await super().handle_async_request(request)
        content, kind = await response.aread(), response.headers["content-type"]
        self.answers.append({"type": kind, "lines": content.decode().splitlines(keepends=True)})
        return httpx.Response(response.status_code, headers={"Content-Type": kind}, content=content)


async def record(protocol, url):
    scenes = {}
    for scene, steps in (OF_MODELS if protocol in ("openai", "anthropic", "responses") else OF_AGENTS).items():
        recorder = Recorder()
        talked = await converse(plan_of(protocol, steps, url), recorder)
        print(protocol, scene, talked.verdict, talked.reason)
        scenes[scene] = recorder.answers
    (RECORDINGS / f"{protocol}.json").write_text(json.dumps(scenes, indent=0) + "\n")


if __name__ == "__main__":
    asyncio.run(record(*sys.argv[1:]))
