// The agent on the Vercel AI SDK, as a route for `useChat`: node on_ai_sdk.cjs PORT
const { createServer } = require("node:http");
const { json } = require("node:stream/consumers");
const { createOpenAICompatible } = require("@ai-sdk/openai-compatible");
const { convertToModelMessages, stepCountIs, streamText, tool, validateUIMessages } = require("ai");
const { z } = require("zod");

const model = createOpenAICompatible({ name: "scripted", baseURL: process.env.MODEL_URL, includeUsage: true })("scripted");
const write = (key, value) => fetch(`${process.env.STORE_URL}/${key}`, { method: "PUT", body: JSON.stringify(value) });
const order = z.object({ order_id: z.string() });

const tools = {
  lookup_order: tool({ inputSchema: order, execute: async ({ order_id }) => ({ order_id, status: "shipped" }) }),
  note: tool({
    inputSchema: order,
    execute: ({ order_id }) => write(`note-${order_id}`, true).then(() => ({ noted: true })),
  }),
  refund: tool({
    inputSchema: order.extend({ amount: z.number() }),
    needsApproval: process.env.HASTY !== "yes",
    execute: ({ order_id, amount }) => write(`refund-${order_id}-${crypto.randomUUID()}`, amount).then(() => ({ refunded: amount })),
  }),
};

createServer(async (request, response) => {
  if (request.method !== "POST") return response.end("ok");
  const left = new AbortController();
  response.on("close", () => left.abort());
  try {
    const messages = await validateUIMessages({ messages: (await json(request)).messages, tools });
    streamText({
      model,
      tools,
      messages: await convertToModelMessages(messages),
      stopWhen: stepCountIs(5),
      experimental_toolApprovalSecret: request.url === "/signed" ? "known only to this server" : undefined,
      abortSignal: left.signal,
    }).pipeUIMessageStreamToResponse(response, {
      onError: (error) => error.message,
      messageMetadata: ({ part }) => (part.type === "finish" ? { usage: part.totalUsage } : undefined),
    });
  } catch (error) {
    response.writeHead(400).end(String(error));
  }
}).listen(Number(process.argv[2]), "127.0.0.1");
