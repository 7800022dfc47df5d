"""Opening a WebSocket, and handing what it received to the leak scan."""

from collections.abc import Sequence

from matrix.expect.observation import Channel, Observation
from matrix.kinds.context import Context
from matrix.kinds.drivers import http
from matrix.language.values import json_or_text, to_json
from matrix.wire.calls import Call
from matrix.wire.client import Reply
from matrix.wire.websocket import Socket


async def connect(call: Call, socket: Socket, context: Context, seen: Observation) -> Reply:
    """Send the handshake. The socket is open if the answer is 101."""
    socket.offer(call)
    reply, seen.reproduce = Reply(), call.as_curl
    try:
        await http.exchange(call, reply, context, seen, context.jar)
        if reply.status == 101:
            socket.check(reply)
    except BaseException:
        await socket.close()
        raise
    return reply


def _line(message: str) -> str:
    if isinstance(json_or_text(message), dict | list):
        return message.replace("\r", " ").replace("\n", " ")
    return to_json(message)


def add_messages(messages: Sequence[str], socket: Socket, seen: Observation) -> Channel:
    """As NDJSON, in which a secret that is spread over several messages is looked for too."""
    if socket.asides:
        seen.aside("the WebSocket", b"\n".join(socket.asides))
        socket.asides.clear()
    text = "".join(f"{_line(message)}\n" for message in messages)
    return seen.add(Channel("the messages", text.encode(errors="replace"), media_type="application/x-ndjson"))
