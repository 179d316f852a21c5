// New source may need a mapped name or a transform that only the change's configuration has. That configuration is
// untrusted code, so another process loads it. Only entries that touch nothing of the base are taken.
"use strict";
const { spawnSync } = require("node:child_process");
const { plan } = require("../run.cjs");

function resolved(jest, flags) {
  const { stdout } = spawnSync(process.execPath, [jest, ...flags, "--showConfig"], { encoding: "utf8" });
  try {
    const { configs } = JSON.parse(stdout);
    return configs.length === 1 ? configs[0] : null;
  } catch {
    return null; // The change's own run shows what is wrong with it.
  }
}

exports.fallbackFlags = (jest) => {
  const [copy] = Object.values(plan.changed_settings);
  const [locked, changed] = copy ? [resolved(jest, plan.flags), resolved(jest, ["--config", copy])] : [];
  if (!locked || !changed) return [];
  return Object.entries({ moduleNameMapper: plan.old_imports, transform: plan.old_files }).flatMap(([option, old]) => {
    const isNew = ([pattern]) => !old.some(RegExp.prototype.test, new RegExp(pattern));
    const added = changed[option].filter(isNew);
    const entries = [...locked[option], ...added].map(([pattern, to, options]) => [pattern, options ? [to, options] : to]);
    return added.length ? [`--${option}=${JSON.stringify(Object.fromEntries(entries))}`] : [];
  });
};
