"""The agent behind the A2A SDK's JSON-RPC server: on_a2a.py PORT"""

import sys
from collections import defaultdict

import uvicorn
from a2a.helpers import new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, Part
from chat_loop import Chat, text_in
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

chats = defaultdict(Chat)


class Shop(AgentExecutor):
    async def execute(self, context, event_queue):
        chat, said = chats[context.context_id], context.get_user_input()
        if context.current_task:
            events = chat.turn(approved=said.lower().startswith("yes"))
        else:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
            events = chat.turn(said)
        task, begun = TaskUpdater(event_queue, context.task_id, context.context_id), False
        await task.start_work()
        try:
            async for event in events:
                if text := text_in(event):
                    await task.add_artifact([Part(text=text)], artifact_id="reply", append=begun)
                    begun = True
        except Exception as error:
            return await task.failed(task.new_agent_message([Part(text=str(error))]))
        if chat.waiting:
            return await task.requires_input(task.new_agent_message([Part(text="Approve the refund?")]))
        return await task.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def routes(path, streaming):
    card = AgentCard(name="shop", capabilities=AgentCapabilities(streaming=streaming))
    handler = DefaultRequestHandler(Shop(), InMemoryTaskStore(), card)
    return create_jsonrpc_routes(handler, path, enable_v0_3_compat=True) + create_agent_card_routes(card)


current = routes("/a2a", streaming=True)


async def only_0_3(request):
    """Knows no method of 1.0, as a server that is older."""
    if "/" in (await request.json())["method"]:
        return await current[0].endpoint(request)
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": {"code": -32601, "message": "Method not found"}})


app = Starlette(routes=[*current, *routes("/plain", streaming=False), Route("/old", only_0_3, methods=["POST"])])
uvicorn.run(app, port=int(sys.argv[1]), log_level="warning")
