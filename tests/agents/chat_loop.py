"""A conversation with the Pydantic AI agent, for the servers that bring only a wire: A2A and the WebSocket."""

from on_pydantic import plain
from pydantic_ai import AgentRunResultEvent, DeferredToolRequests, DeferredToolResults


class Chat:
    def __init__(self):
        self.history, self.waiting = [], []

    async def turn(self, text=None, approved=None):
        """Yields the turn's events. Afterwards `waiting` has the calls that need approval."""
        answers = None
        if approved is not None:
            answers = DeferredToolResults(approvals={call.tool_call_id: approved for call in self.waiting})
        async with plain.run_stream_events(text, message_history=self.history, deferred_tool_results=answers) as events:
            async for event in events:
                if isinstance(event, AgentRunResultEvent):
                    self.history, output = event.result.all_messages(), event.result.output
                    self.waiting = output.approvals if isinstance(output, DeferredToolRequests) else []
                else:
                    yield event


def text_in(event):
    if event.event_kind == "part_start" and event.part.part_kind == "text":
        return event.part.content
    if event.event_kind == "part_delta" and event.delta.part_delta_kind == "text":
        return event.delta.content_delta
    return ""
