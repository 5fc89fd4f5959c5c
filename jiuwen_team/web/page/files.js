// The workspace: its tree, and one file with its versions.

import { call, download, get, picture, url } from "./api.js";
import { h, icon, paint, rendered, set } from "./dom.js";
import { go, link, state } from "./state.js";
import { button, empty, fold, load, segments, some, toast } from "./widgets.js";
import { bytes, moment, t, who } from "./words.js";

const PICTURES = { png: "png", jpg: "jpeg", jpeg: "jpeg", gif: "gif", webp: "webp", svg: "svg+xml" };
const EXPORTS = { html: "HTML", docx: "Word", pdf: "PDF" };

function branch(files, depth, opened, route) {
  const folders = new Map();
  const leaves = [];
  for (const file of files) {
    const parts = file.path.split("/");
    const folder = parts.slice(0, depth + 1).join("/");
    if (parts.length === depth + 1) leaves.push(file);
    else (folders.get(folder) ?? folders.set(folder, []).get(folder)).push(file);
  }
  const leaf = ({ path, held_by, deleted }) =>
    h(
      "a",
      { href: link("files", { path, agent: route.agent }), "aria-current": path === route.path ? "page" : null, "data-deleted": deleted, "data-key": path, title: path },
      icon("file"),
      h("span", path.split("/").pop()),
      held_by && h("small.held", { title: t("Held by {0}", held_by) }, icon("lock"), held_by),
    );
  const inner = ([folder, inside]) => {
    const open = route.path?.startsWith(`${folder}/`) || (folder !== "skills" && (inside.length < 40 || !depth));
    return fold(opened, folder, !!open, [icon("folder"), h("span", folder.split("/").pop()), h("small", `${inside.length}`)], branch(inside, depth + 1, opened, route));
  };
  return h("div.branch", [...folders].map(inner), some(opened, `${leaves[0]?.path}/..`, leaves, leaf));
}

function changes(diff) {
  const kinds = { "+": "added", "-": "removed", "@": "hunk" };
  const lines = diff.split("\n").slice(2);
  return lines.length ? h("pre.diff", lines.map((line) => h("span", { "data-line": kinds[line[0]] }, line || " "))) : empty(t("No change"), "");
}

async function reader({ team, path, agent, version, view = "read" }) {
  const { file, text, html, versions } = await get(url(team, "preview", path, { agent, version }));
  const show = (change) => go("files", { path, agent, version, view, ...change });
  const [name, raw] = [path.split("/").pop(), url(team, "files", path, { agent, version })];
  const type = PICTURES[name.split(".").pop().toLowerCase()];
  const latest = file.version === versions[0].version;

  async function content() {
    if (view === "changes") return changes((await get(url(team, "diff", path, { agent, new: file.version }))).diff);
    if (file.deleted) return empty(t("Deleted"), t("Choose an earlier version to restore it."));
    if (view === "read" && type) return h("img.picture", { src: await picture(raw, `image/${type}`), alt: name });
    if (view === "read" && html) return rendered(html);
    return text == null ? empty(t("No preview"), t("Download the file to open it.")) : h("pre.source", text);
  }

  async function restore() {
    const now = await call("POST", url(team, "restore", path, { agent }), { version: file.version });
    toast(t("Restored as version {0}.", now.version));
    show({ version: null });
  }

  const option = (each) => h("option", { value: each.version, selected: each.version === file.version }, `v${each.version} · ${who(each.author)} · ${moment(each.at)}`);
  const choose = ({ target }) => show({ version: target.selectedIndex ? target.value : null });
  const views = [["read", t("Read")], (html || type) && text != null && ["source", t("Source")], (text != null || file.deleted) && ["changes", t("Changes")]];
  const exporter = ([format, label]) => button(label, () => download(url(team, "export", path, { agent, format }), name.replace(/[^.]+$/, format)), { kind: "quiet", subject: `${format} ${raw}` });
  return [
    h(
      "header",
      h(
        "div.spread",
        h("a.tool.back", { href: link("files", { agent }), "aria-label": t("Workspace") }, icon("back")),
        h("div.name", h("h2", name), h("small", `${path} · ${bytes(file.size)}`, file.held_by && h("span.held", icon("lock"), t("Held by {0}", file.held_by)))),
        h("div.actions", html && latest && [h("small", t("Export")), Object.entries(EXPORTS).map(exporter)], !file.deleted && button(t("Download"), () => download(raw, name), { symbol: "download", subject: raw })),
      ),
      h(
        "div.spread",
        segments(t("Views"), views.filter(Boolean), view, (to) => show({ view: to })),
        h("div.actions", !latest && button(t("Restore"), restore, { kind: "primary", symbol: "redo", subject: `file ${team} ${path}` }), h("select", { "aria-label": t("Version"), "data-key": "version", onchange: choose }, versions.map(option))),
      ),
    ),
    h("div.document", await content().catch((error) => h("p.fault", error.message))),
  ];
}

export function files() {
  const [whose, tree, file] = [h("div"), h("nav.tree", { "aria-label": t("Files") }), h("div.reader")];
  const element = h("div.workspace", h("div.explorer", whose, tree), file);
  const opened = new Map();

  function update() {
    const { chat, round } = state;
    const agent = state.route.agent || (!round && "true");
    const report = !agent && round.status !== "unfinished" && (round.artifacts.find((path) => /^artifacts\/reports\/.*\.md$/.test(path)) ?? round.artifacts[0]);
    const route = { ...state.route, agent, path: state.route.path ?? (report || null) };
    const choices = [["", t("Team")], ["true", t("Agent")]];
    const held = [...state.tasks.values()].filter((task) => ["running", "waiting", "review"].includes(task.status)).map((task) => task.id);
    set(element, { "data-reading": !!state.route.path });
    paint(whose, [chat.agent, !round, agent], () => chat.agent && round && segments(t("Workspace"), choices, agent || "", (to) => go("files", { agent: to })));
    const showFile = (entry) =>
      load(file, [route, entry], async () => (route.path ? reader(route) : empty(t("Choose a file"), t("Every version of every file is kept."))));
    load(tree, [route, agent ? state.messages.length : [state.files, held]], async () => {
      const all = await get(url(route.team, "files", { agent }));
      showFile(all.find(({ path }) => path === route.path));
      return branch(all, 0, opened, route);
    });
  }
  return { element, update };
}
