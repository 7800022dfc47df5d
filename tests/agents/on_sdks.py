"""A call, an answer, a cut answer and a failure, through a provider's SDK: on_sdks.py URL API plain|streamed

Each API's function takes what the last call was, and gives its call, its text and whether that was cut.
"""

import json
import sys

URL, API, STREAMED = sys.argv[1], sys.argv[2], sys.argv[3] == "streamed"
SYSTEM, ASK, RESULT = "Be brief.", "Refund it.", "paid in full"
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}, "amount": {"type": "integer"}}}
STRICT = {"api_key": "none", "max_retries": 0, "_strict_response_validation": True}


def chat(history):
    import openai

    client = openai.OpenAI(base_url=f"{URL}/v1", **STRICT).chat.completions
    history[:] = history or [{"role": "system", "content": SYSTEM}, {"role": "user", "content": ASK}]
    request = {
        "model": "m",
        "messages": history,
        "tools": [{"type": "function", "function": {"name": "refund", "parameters": SCHEMA}}],
    }
    if STREAMED:
        with client.stream(**request) as stream:
            choice = stream.until_done().current_completion_snapshot.choices[0]
    else:
        choice = client.create(**request).choices[0]
    for call in choice.message.tool_calls or ():
        history += [choice.message.to_dict(), {"role": "tool", "tool_call_id": call.id, "content": RESULT}]
        return [call.function.name, json.loads(call.function.arguments)], False
    return choice.message.content, choice.finish_reason == "length"


def responses(history):
    import openai

    client = openai.OpenAI(base_url=f"{URL}/v1", **STRICT).responses
    history[:] = history or [{"role": "user", "content": ASK}]
    request = {
        "model": "m",
        "instructions": SYSTEM,
        "input": history,
        "tools": [{"type": "function", "name": "refund", "parameters": SCHEMA}],
    }
    if STREAMED:
        with client.stream(**request) as stream:
            events = list(stream)
        response = events[-1].response
        assert "".join(one.delta for one in events if one.type == "response.output_text.delta") == response.output_text
    else:
        response = client.create(**request)
    if (call := response.output[0]).type == "function_call":
        history += [call.to_dict(), {"type": "function_call_output", "call_id": call.call_id, "output": RESULT}]
        return [call.name, json.loads(call.arguments)], False
    return response.output_text, response.status == "incomplete"


def messages(history):
    import anthropic

    client = anthropic.Anthropic(base_url=URL, **STRICT).messages
    history[:] = history or [{"role": "user", "content": ASK}]
    request = {
        "model": "m",
        "max_tokens": 99,
        "system": SYSTEM,
        "messages": history,
        "tools": [{"name": "refund", "input_schema": SCHEMA}],
    }
    if STREAMED:
        with client.stream(**request) as stream:
            message = stream.get_final_message()
    else:
        message = client.create(**request)
    if (block := message.content[0]).type == "tool_use":
        result = {"type": "tool_result", "tool_use_id": block.id, "content": RESULT}
        history += [{"role": "assistant", "content": message.content}, {"role": "user", "content": [result]}]
        return [block.name, block.input], False
    return block.text, message.stop_reason == "max_tokens"


def gemini(history):
    from google import genai

    client = genai.Client(api_key="none", http_options={"base_url": URL, "retry_options": {"attempts": 1}})
    history[:] = history or [{"role": "user", "parts": [{"text": ASK}]}]
    config = {
        "system_instruction": SYSTEM,
        "tools": [{"function_declarations": [{"name": "refund", "parameters": SCHEMA}]}],
    }
    request = {"model": "m", "contents": history, "config": config}
    chunks = (
        list(client.models.generate_content_stream(**request))
        if STREAMED
        else [client.models.generate_content(**request)]
    )
    last = chunks[-1].candidates[0]
    for call in chunks[-1].function_calls or ():
        history += [
            last.content,
            {"role": "user", "parts": [{"function_response": {"name": call.name, "response": {"result": RESULT}}}]},
        ]
        return [call.name, call.args], False
    return "".join(chunk.text for chunk in chunks), last.finish_reason == "MAX_TOKENS"


ask, so_far = {"chat": chat, "responses": responses, "messages": messages, "gemini": gemini}[API], []
(call, _), (text, whole_was_cut), (half, was_cut) = ask(so_far), ask(so_far), ask(so_far)
assert was_cut and not whole_was_cut
try:
    ask(so_far)
except Exception as error:
    status = getattr(error, "status_code", None) or error.code
    print(json.dumps({"call": call, "text": text, "cut": half, "status": status}))
