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
      held_by && h("small.held", { title: t("held_by", held_by) }, icon("lock"), held_by),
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
  return lines.length ? h("pre.diff", lines.map((line) => h("span", { "data-line": kinds[line[0]] }, line || " "))) : empty(t("no_change"), "");
}

async function reader({ team, path, agent, version, view = "read" }) {
  const { file, text, html, versions } = await get(url(team, "preview", path, { agent, version }));
  const show = (change) => go("files", { path, agent, version, view, ...change });
  const [name, raw] = [path.split("/").pop(), url(team, "files", path, { agent, version })];
  const type = PICTURES[name.split(".").pop().toLowerCase()];
  const latest = file.version === versions[0].version;

  async function content() {
    if (view === "changes") return changes((await get(url(team, "diff", path, { agent, new: file.version }))).diff);
    if (file.deleted) return empty(t("deleted"), t("restore_hint"));
    if (view === "read" && type) return h("img.picture", { src: await picture(raw, `image/${type}`), alt: name });
    if (view === "read" && html) return rendered(html);
    return text == null ? empty(t("no_preview"), t("download_hint")) : h("pre.source", text);
  }

  async function restore() {
    const now = await call("POST", url(team, "restore", path, { agent }), { version: file.version });
    toast(t("restored", now.version));
    show({ version: null });
  }

  const option = (each) => h("option", { value: each.version, selected: each.version === file.version }, `v${each.version} · ${who(each.author)} · ${moment(each.at)}`);
  const choose = ({ target }) => show({ version: target.selectedIndex ? target.value : null });
  const views = [["read", t("view_rendered")], (html || type) && text != null && ["source", t("view_source")], (text != null || file.deleted) && ["changes", t("view_changes")]];
  const exporter = ([format, label]) => button(label, () => download(url(team, "export", path, { agent, format }), name.replace(/[^.]+$/, format)), { kind: "quiet", subject: `${format} ${raw}` });
  return [
    h(
      "header",
      h(
        "div.spread",
        h("a.tool.back", { href: link("files", { agent }), "aria-label": t("workspace") }, icon("back")),
        h("div.name", h("h2", name), h("small", `${path} · ${bytes(file.size)}`, file.held_by && h("span.held", icon("lock"), t("held_by", file.held_by)))),
        h("div.actions", html && latest && [h("small", t("export")), Object.entries(EXPORTS).map(exporter)], !file.deleted && button(t("download"), () => download(raw, name), { symbol: "download", subject: raw })),
      ),
      h(
        "div.spread",
        segments(t("views"), views.filter(Boolean), view, (to) => show({ view: to })),
        h("div.actions", !latest && button(t("restore"), restore, { kind: "primary", symbol: "redo", subject: `file ${team} ${path}` }), h("select", { "aria-label": t("version"), "data-key": "version", onchange: choose }, versions.map(option))),
      ),
    ),
    h("div.document", await content().catch((error) => h("p.fault", error.message))),
  ];
}

export function files() {
  const [whose, tree, file] = [h("div"), h("nav.tree", { "aria-label": t("files") }), h("div.reader")];
  const element = h("div.workspace", h("div.explorer", whose, tree), file);
  const opened = new Map();

  function update() {
    const { chat, round } = state;
    const agent = state.route.agent || (!round && "true");
    const report = !agent && round.status !== "unfinished" && (round.artifacts.find((path) => /^artifacts\/reports\/.*\.md$/.test(path)) ?? round.artifacts[0]);
    const route = { ...state.route, agent, path: state.route.path ?? (report || null) };
    const choices = [["", t("mode_team")], ["true", t("mode_agent")]];
    const held = [...state.tasks.values()].filter((task) => ["running", "waiting", "review"].includes(task.status)).map((task) => task.id);
    set(element, { "data-reading": !!state.route.path });
    paint(whose, [chat.agent, !round, agent], () => chat.agent && round && segments(t("workspace"), choices, agent || "", (to) => go("files", { agent: to })));
    const showFile = (entry) =>
      load(file, [route, entry], async () => (route.path ? reader(route) : empty(t("choose_file"), t("versions_hint"))));
    load(tree, [route, agent ? state.messages.length : [state.files, held]], async () => {
      const all = await get(url(route.team, "files", { agent }));
      showFile(all.find(({ path }) => path === route.path));
      return branch(all, 0, opened, route);
    });
  }
  return { element, update };
}
