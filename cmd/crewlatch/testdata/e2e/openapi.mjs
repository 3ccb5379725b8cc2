// A stand-in for GitHub's API. Each request and each reply is validated against GitHub's published description.
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { text } from "node:stream/consumers";
import Ajv from "ajv";

const description = JSON.parse(readFileSync(createRequire(import.meta.url).resolve("@octokit/openapi/generated/api.github.com.json")), (_, value) => {
  if (value?.nullable !== true) return value;
  const { nullable, ...rest } = value; // JSON Schema says this in another way than OpenAPI 3.0.
  return { anyOf: [rest, { type: "null" }] };
});
const resolve = (part) => (part?.$ref ? resolve(part.$ref.split("/").slice(1).reduce((at, name) => at[name], description)) : part);
const validators = (options) => {
  const ajv = new Ajv({ strict: false, validateFormats: false, validateSchema: false, ...options }).addSchema({ components: { schemas: description.components.schemas } }, "github");
  const made = new Map();
  return (schema, value, what) => {
    if (!made.has(schema)) made.set(schema, ajv.compile(JSON.parse(JSON.stringify(schema).replaceAll('"#/components', '"github#/components'))));
    if (!made.get(schema)(value)) throw new Error(`${what}: ${ajv.errorsText(made.get(schema).errors)}`);
  };
};
const [validate, validateText] = [validators(), validators({ coerceTypes: true })];

// complete adds to a value the properties that its schema requires, and refuses those that it does not have.
function complete(schema, value) {
  schema = resolve(schema);
  const choices = schema.anyOf ?? schema.oneOf;
  if (choices && !schema.properties) {
    if (value === null || (value === undefined && choices.some((choice) => choice.type === "null"))) return null;
    const fits = (choice) => !resolve(choice).properties || Object.keys(value ?? {}).every((name) => name in resolve(choice).properties);
    return complete(choices.find((choice) => fits(choice) && resolve(choice).type !== "null") ?? choices[0], value);
  }
  if (schema.type === "array") return (value ?? []).map((item) => complete(schema.items, item));
  if (!schema.properties) return value ?? schema.enum?.[0] ?? { string: schema.format === "date-time" ? "2026-01-01T00:00:00Z" : "x", integer: 1, number: 1, boolean: false, object: {} }[schema.type];
  const names = new Set([...(schema.required ?? []), ...Object.keys(value ?? {})]);
  return Object.fromEntries([...names].map((name) => {
    if (!schema.properties[name]) throw new Error(`the description has no property ${name}`);
    return [name, complete(schema.properties[name], value?.[name])];
  }));
}

// standIn serves routes such as "GET /repos/{owner}/{repo}" under /api/v3. A route returns its status, body and headers.
// A list comes in pages of two. What breaks the description is added to faults.
export function standIn(routes, { token, other }) {
  const seen = { faults: [], used: new Set(), requests: 0 };
  async function answer(req) {
    const url = new URL(req.url, `http://${req.headers.host}`);
    const key = Object.keys(routes).find((route) => new RegExp(`^${route.replace(" ", " /api/v3").replace(/\{\w+\}/g, "[^/]+")}$`).test(`${req.method} ${url.pathname}`));
    if (!key) throw new Error("no such route");
    const [method, path] = key.split(" ");
    const operation = description.paths[path][method.toLowerCase()];
    if (path !== "/meta" && req.headers.authorization !== `Bearer ${token}`) throw new Error("the token is missing");
    const parts = url.pathname.split("/").slice(3);
    const given = { ...Object.fromEntries(url.searchParams), ...Object.fromEntries(path.split("/").slice(1).flatMap((part, i) => (part[0] === "{" ? [[part.slice(1, -1), parts[i]]] : []))) };
    const parameters = (operation.parameters ?? []).map(resolve);
    for (const [name, value] of Object.entries(given)) {
      const parameter = parameters.find((p) => p.name === name);
      if (!parameter) throw new Error(`the description has no parameter ${name}`);
      validateText(parameter.schema, value, name);
    }
    const sent = await text(req);
    const body = sent ? JSON.parse(sent) : undefined;
    if (sent) validate(operation.requestBody.content["application/json"].schema, complete(operation.requestBody.content["application/json"].schema, body) && body, "the request");
    seen.used.add(key);
    seen.requests++;
    let [status, reply, headers = {}] = await routes[key](given, body);
    const list = Array.isArray(reply) ? reply : reply?.check_runs ?? reply?.statuses;
    if (list) {
      const page = Number(given.page ?? 1);
      url.searchParams.set("page", page + 1);
      if (list.length > 2 * page) headers.link = `<${url}>; rel="next"`;
      const part = list.slice(2 * page - 2, 2 * page);
      reply = list === reply ? part : { ...reply, [reply.statuses ? "statuses" : "check_runs"]: part };
    }
    // Any request may meet a rate limit, which the description does not list for each.
    const described = status === 429 ? description.components.responses.forbidden : resolve(operation.responses[status]);
    if (!described) throw new Error(`the description has no status ${status}`);
    const schema = described.content?.["application/json"].schema;
    if (schema) validate(schema, (reply = complete(schema, reply)), "the reply");
    return [status, reply, headers];
  }
  seen.server = createServer(async (req, res) => {
    if (!req.url.startsWith("/api/v3/")) return other(req, res);
    const [status, reply, headers] = await answer(req).catch((error) => (seen.faults.push(`${req.method} ${req.url}: ${error.message}`), [500, {}, {}]));
    res.writeHead(status, { "content-type": "application/json", "x-github-enterprise-version": "stand-in", ...headers }).end(JSON.stringify(reply));
  });
  return seen;
}
