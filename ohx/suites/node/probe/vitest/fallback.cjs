// New source may need an alias or a plugin that only the change's configuration has. That configuration is
// untrusted code, so another process loads it, and is asked only about what the locked one cannot know.
"use strict";
const { fork } = require("node:child_process");
const path = require("node:path");
const { plan, packageFolder } = require("../run.cjs");

const KNOWN_TO_VITE = /\.([cm]?[jt]sx?|json|css)$/;

function asker(configFile, root) {
  const waiting = [];
  let child;
  return (...question) =>
    new Promise((resolve) => {
      if (!child) {
        const vite = packageFolder("vite", packageFolder("vitest"));
        child = fork(path.join(__dirname, "fallback-server.mjs"), [vite, configFile, root]);
        child.on("message", ({ number, answer }) => waiting[number]?.(typeof answer === "string" ? answer : null));
        child.on("exit", () => waiting.forEach((each) => each(null)));
        child.unref();
        child.channel.unref();
      }
      if (child.connected) child.send({ number: waiting.push(resolve) - 1, question });
      else resolve(null);
    });
}

exports.addFallback = (project) => {
  const server = project.vite ?? project.server;
  const { root, configFile } = server.config;
  const nearby = Object.keys(plan.changed_settings).filter((file) => path.dirname(file) === root);
  const copy = plan.changed_settings[configFile] ?? plan.changed_settings[nearby.at(-1)];
  if (!copy) return;

  const ask = asker(copy, root);
  const [locked, added, virtual] = [new Set(plan.guarded), new Set(plan.added), new Set()];
  for (const { pluginContainer: container } of Object.values(server.environments ?? [server])) {
    const [resolveId, load] = [container.resolveId.bind(container), container.load.bind(container)];
    container.resolveId = async (id, importer, ...rest) => {
      const found = await resolveId(id, importer, ...rest);
      if (found || !importer || (locked.has(importer) && !virtual.has(id))) return found;
      const answer = virtual.has(id) ? id : await ask("resolve", id, importer);
      if (answer && !path.isAbsolute(answer)) virtual.add(answer);
      return answer && { id: answer };
    };
    container.load = async (id, ...rest) => {
      const [file] = id.split("?");
      const isNewKind = virtual.has(id) || (added.has(file) && !KNOWN_TO_VITE.test(file));
      const code = isNewKind && (await ask("load", id));
      return code ? { code } : load(id, ...rest);
    };
  }
};
