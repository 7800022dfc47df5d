// The user's token comes after the # of the page's address, so it is never sent to Engine.
const conversation = crypto.getRandomValues(new Uint32Array(4)).join("-");

async function post(path, body) {
  const response = await fetch(ASSISTANT_URL + path, {
    method: "POST",
    headers: { Authorization: `Bearer ${location.hash.slice(1)}`, "Content-Type": "application/json" },
    body: JSON.stringify({ conversation, ...body }),
  });
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

export async function* say(text) {
  const reader = (await post("/chat", { text })).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

export function stop() {
  return post("/chat/stop", {});
}
