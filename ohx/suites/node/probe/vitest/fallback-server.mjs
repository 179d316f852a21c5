// Answers `fallback.cjs` from the change's own Vite configuration.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const [vite, configFile, root] = process.argv.slice(2);

async function start() {
  const { createServer } = await import(pathToFileURL(`${vite}/dist/node/index.js`));
  return createServer({
    root,
    configFile,
    mode: "test",
    server: { middlewareMode: true, hmr: false, ws: false, watch: null, preTransformRequests: false },
    optimizeDeps: { noDiscovery: true, include: [] },
    plugins: [{ name: "test-alias", config: ({ test }) => ({ resolve: { alias: test?.alias ?? [] } }) }],
  });
}

const started = start();
const answers = {
  resolve: async ({ pluginContainer }, id, importer) =>
    (await pluginContainer.resolveId(id, importer ?? undefined, { ssr: true }))?.id,
  async load({ pluginContainer: container, moduleGraph }, id) {
    await moduleGraph.ensureEntryFromUrl(id, true);
    const loaded = (await container.load(id, { ssr: true })) ?? readFileSync(id.split("?")[0], "utf8");
    return (await container.transform(loaded.code ?? loaded, id, { ssr: true })).code;
  },
};

process.on("disconnect", () => process.exit());
process.on("message", async ({ number, question: [kind, ...given] }) => {
  const answer = await answers[kind](await started, ...given).catch(console.error);
  process.send({ number, answer });
});
