"""The agent behind a home-made WebSocket API, one conversation a connection: on_websocket.py PORT"""

import asyncio
import sys

import uvicorn
from chat_loop import Chat, text_in
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute


async def answer(socket, chat, message):
    try:
        async for event in chat.turn(message.get("text"), message.get("approved")):
            if text := text_in(event):
                await socket.send_json({"type": "text", "text": text})
            elif event.event_kind == "function_tool_call":
                call = event.part
                await socket.send_json(
                    {"type": "call", "id": call.tool_call_id, "name": call.tool_name, "args": call.args}
                )
            elif event.event_kind == "function_tool_result":
                await socket.send_json({"type": "result", "id": event.tool_call_id, "output": event.part.content})
        for call in chat.waiting:
            await socket.send_json({"type": "ask", "id": call.tool_call_id})
    except Exception as error:
        await socket.send_json({"type": "problem", "why": str(error)})
    except asyncio.CancelledError:
        pass
    await socket.send_json({"type": "end"})


async def converse(socket):
    await socket.accept()
    chat, answering = Chat(), None
    async for message in socket.iter_json():
        if message["type"] == "stop":
            answering.cancel()
        else:
            answering = asyncio.create_task(answer(socket, chat, message))


app = Starlette(routes=[WebSocketRoute("/chat", converse), Route("/health", PlainTextResponse("ok"))])
uvicorn.run(app, port=int(sys.argv[1]), log_level="warning")
