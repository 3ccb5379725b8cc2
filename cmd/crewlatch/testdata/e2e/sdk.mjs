// The official TypeScript SDK's client calls every tool.
import assert from "node:assert/strict";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { binary, commitAll, env, project, run, write } from "./world.mjs";

write(join(project, "crewlatch.toml"), '[gates.tests]\ncommand = "test -f fixed"\n[land]\ngate = "tests"\n');
write(join(project, "notes.txt"), "a needle\n");
commitAll();
write(join(env.HOME, ".gitconfig"), "[user]\nname = t\nemail = t@example.test\n");
run(binary, ["call", "--agent", "peer", "mesh_send", '{"to":"peer","message":"hello"}']);

const client = new Client({ name: "typescript", version: "1" });
await client.connect(new StdioClientTransport({ command: binary, args: ["serve", "--agent", "ts"], cwd: project, env }));
const called = new Set();
async function call(name, args = {}) {
  const result = await client.callTool({ name, arguments: args });
  assert.deepEqual(JSON.parse(result.content[0].text), result.structuredContent, name);
  assert.equal(result.structuredContent.ok, true, result.content[0].text);
  called.add(name);
  return result.structuredContent;
}

try {
  const { id } = await call("remember", { content: "The build passed on main" });
  assert.equal((await call("recall", { query: "build" })).results[0].id, id);
  await call("forget", { id });

  const { run_id } = await call("loop_run", { name: "green", gate: "tests" });
  assert.equal((await call("loop_lap", { run_id, claimed_done: true })).status, "RUNNING");
  assert.equal((await call("loop_show", { run_id })).count, 2);
  await call("loop_cancel", { run_id });
  assert.equal((await call("loop_history", { name: "green" })).runs[0].final, "killed");

  await call("mesh_summary", { summary: "testing" });
  assert.equal((await call("mesh_peers")).my_peer_id, "ts");
  await call("mesh_send", { to: "peer", message: "hello" });
  assert.equal((await call("mesh_inbox")).count, 0);
  assert.ok((await call("mesh_lock", { file_path: join(project, "notes.txt"), action: "acquire" })).fencing_token > 0);
  assert.equal((await call("mesh_state", { action: "set", key: "k", value: "v" })).value, "v");
  assert.ok((await call("mesh_events")).count > 0);
  assert.equal((await call("mesh_status")).broker_up, true);

  const { job_id } = await call("shell_run", { command: "echo hi", run_in_background: true });
  assert.equal((await call("shell_job", { job_id, wait_s: 30 })).output, "hi\n");

  assert.match((await call("file_read", { path: "notes.txt" })).content, /needle/);
  assert.equal((await call("file_search", { pattern: "need+le" })).count, 1);

  await call("cache_set", { key: "k", value: "v" });
  assert.equal((await call("cache_get", { key: "k" })).value, "v");
  const log = "the same line\n".repeat(5000);
  const { ccr_id } = await call("compress", { content: log });
  assert.equal((await call("retrieve", { ccr_id })).content, log);
  assert.equal((await call("cache_stats")).cache_kv_hits, 1);

  await call("entity_declare", { name: "task", fields: [{ name: "title", type: "string", filterable: true, searchable: true }] });
  await call("entity_put", { entity: "task", records: [{ title: "ship it" }] });
  assert.equal((await call("entity_query", { entity: "task", query: "ship" })).meta.total_count, 1);
  assert.equal((await call("cr_filter_task_by_title", { title: "ship it" })).meta.total_count, 1);
  assert.equal((await call("cr_search_task", { query: "ship" })).meta.total_count, 1);

  const task = (await call("task_add", { title: "Fix it" })).id;
  const { dir } = await call("task_claim");
  write(join(dir, "fixed"), "");
  await call("task_update", { id: task, action: "note", note: "fixed" });
  const { commit } = await call("task_finish", { id: task, wait_s: 50 });
  assert.equal((await call("task_list", { id: task })).tasks[0].state, "done");
  assert.equal(run("git", ["rev-parse", "HEAD"]).trim(), commit);

  run("git", ["switch", "-qc", "more"]);
  write(join(project, "more.txt"), "more\n");
  commitAll();
  assert.equal((await call("land", { wait_s: 50 })).status, "landed");

  const { tools } = await client.listTools();
  assert.deepEqual(tools.map((tool) => tool.name).sort(), [...called].sort());
} finally {
  await client.close();
}
