// The three wire formats in which hosts talk to a model. Each reads a request into
//   { tools: [{ name, namespace }], prompts: [text], entries: [{ own, text }] }
// where prompts are the user's texts and entries the whole conversation, and writes one answer,
//   { text } or { tool: { name, namespace }, input }, with an id, as server-sent events.
// The first two also give the refusal with which a vendor tells of a usage limit that ends at a time in Unix seconds.
const list = (content) => (typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []));
const texts = (content) => list(content).map((part) => part.text ?? texts(part.content ?? [])).join("\n");
const named = (events) => events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join("");

// Claude Code and OpenCode.
const messages = {
  limit: (resetsAt) => ({
    headers: {
      "anthropic-ratelimit-unified-status": "rejected", "anthropic-ratelimit-unified-reset": resetsAt,
      "anthropic-ratelimit-unified-representative-claim": "five_hour",
    },
    body: { type: "error", error: { type: "rate_limit_error", message: "The limit is reached." } },
  }),
  read: (body) => ({
    tools: body.tools ?? [],
    prompts: body.messages.filter((m) => m.role === "user").flatMap((m) => list(m.content).flatMap((part) => part.text ?? [])),
    entries: [{ text: texts(body.system) }, ...body.messages.map((m) => ({ own: m.role === "assistant", text: texts(m.content) }))],
  }),
  write: ({ id, text, tool, input }, body) =>
    named([
      { type: "message_start", message: { id: `msg_${id}`, type: "message", role: "assistant", model: body.model, content: [], usage: { input_tokens: 10, output_tokens: 1 } } },
      { type: "content_block_start", index: 0, content_block: tool ? { type: "tool_use", id: `toolu_${id}`, name: tool.name, input: {} } : { type: "text", text: "" } },
      { type: "content_block_delta", index: 0, delta: tool ? { type: "input_json_delta", partial_json: JSON.stringify(input) } : { type: "text_delta", text } },
      { type: "content_block_stop", index: 0 },
      { type: "message_delta", delta: { stop_reason: tool ? "tool_use" : "end_turn" }, usage: { output_tokens: 5 } },
      { type: "message_stop" },
    ]),
};

// Codex.
const responses = {
  limit: (resetsAt) => ({ headers: {}, body: { error: { type: "usage_limit_reached", message: "The limit is reached.", plan_type: "plus", resets_at: resetsAt } } }),
  read: (body) => ({
    // A request for a fixed format is for a title, although it offers tools.
    tools: ((!body.text?.format && body.tools) || []).flatMap((tool) => tool.tools?.map((inner) => ({ ...inner, namespace: tool.name })) ?? tool),
    prompts: body.input.filter((item) => item.role === "user").map((item) => texts(item.content)),
    entries: body.input.map((item) => ({ own: item.role === "assistant" || /_call$/.test(item.type), text: texts(item.content ?? item.output) })),
  }),
  write({ id, text, tool, input }) {
    let item = { type: "message", role: "assistant", id: `msg_${id}`, content: [{ type: "output_text", text }] };
    if (typeof input === "string") item = { type: "custom_tool_call", call_id: `call_${id}`, name: tool.name, input };
    else if (tool) item = { type: "function_call", call_id: `call_${id}`, name: tool.name, namespace: tool.namespace, arguments: JSON.stringify(input) };
    return named([
      { type: "response.created", response: { id: `resp_${id}` } },
      { type: "response.output_item.done", item },
      { type: "response.completed", response: { id: `resp_${id}`, usage: { input_tokens: 10, output_tokens: 5, total_tokens: 15 } } },
    ]);
  },
};

// Gemini CLI.
const gemini = {
  read: (body) => ({
    tools: (body.tools ?? []).flatMap((tool) => tool.functionDeclarations ?? []),
    prompts: body.contents.filter((c) => c.role === "user").flatMap((c) => c.parts.flatMap((part) => part.text ?? [])),
    entries: [body.systemInstruction ?? { parts: [] }, ...body.contents].map((c) => ({
      own: c.role === "model",
      text: c.parts.map((part) => part.text ?? Object.values(part.functionResponse?.response ?? {}).join("\n")).join("\n"),
    })),
  }),
  write: ({ text, tool, input }) =>
    `data: ${JSON.stringify({
      candidates: [{ content: { role: "model", parts: [tool ? { functionCall: { name: tool.name, args: input } } : { text }] }, finishReason: "STOP" }],
      usageMetadata: { promptTokenCount: 10, candidatesTokenCount: 5, totalTokenCount: 15 },
    })}\n\n`,
};

// wireOf returns the format of a request for a streamed answer, or nothing for any other request.
export function wireOf(url, body) {
  if (url.includes(":streamGenerateContent")) return gemini;
  if (body.stream) return url.includes("/responses") ? responses : messages;
}
