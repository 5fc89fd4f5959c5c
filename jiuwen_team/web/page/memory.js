// The team's memory, by kind. Each entry says where it came from, and can be changed.

import { call, get, url } from "./api.js";
import { h } from "./dom.js";
import { link, state } from "./state.js";
import { ask, button, empty, field, load, some } from "./widgets.js";
import { t } from "./words.js";

const KINDS = { decision: "decisions", lesson: "lessons", member: "about_members", context: "context" };
const change = (body) => call("PATCH", url(state.route.team, "memory"), body);

/** The server removes an entry that is named in this way only if it has not changed since it was shown. */
const asShown = ({ kind, title, text }) => ({ kind, title, text });

function edit(entry) {
  const kinds = Object.entries(KINDS).map(([value, label]) => h("option", { value, selected: value === entry?.kind }, t(label)));
  const fields = [
    field(t("title"), "input", { name: "title", required: true, value: entry?.title, autocomplete: "off" }),
    field(t("text"), "textarea", { name: "text", rows: 6 }, entry?.text),
    field(t("kind"), "select", { name: "kind" }, kinds),
  ];
  ask(t(entry ? "edit" : "add_entry"), fields, t("save"), (values) => change({ add: [values], remove: entry ? [asShown(entry)] : [] }));
}

function origin({ origin, round, date }) {
  if (round) return h("a", { href: link("round", { round }) }, t("round_number", round));
  return date ? `${t("user")}, ${date}` : origin || t("written_by_hand");
}

function card(entry) {
  const forget = () => ask(t("confirm_forget"), h("p", entry.title), t("forget"), () => change({ remove: [asShown(entry)] }));
  const options = { kind: "quiet", subject: `entry ${entry.kind} ${entry.title}` };
  const actions = entry.kind && h("div.actions", button(t("edit"), () => edit(entry), options), button(t("forget"), forget, options));
  return h("article.card.entry", h("h3", entry.title), h("p", entry.text), h("div.spread", h("small", origin(entry)), actions));
}

export function memory() {
  const [list, counts] = [h("div.groups"), new Map()];
  const head = h("div.headline", h("div", h("h2", t("team_memory")), h("small", t("memory_description"))), button(t("add_entry"), () => edit(), { symbol: "plus" }));

  async function build() {
    const entries = (await get(url(state.route.team, "memory"))).reverse();
    if (!entries.length) return empty(t("no_memory"), t("no_memory_hint"));
    return Object.entries({ ...KINDS, "": "other_notes" }).map(([kind, label]) => {
      const own = entries.filter((entry) => entry.kind === kind);
      return own.length > 0 && h("section", h("h2.label", `${t(label)} · ${own.length}`), h("div.grid", some(counts, kind, own, card)));
    });
  }
  return { element: h("div.page", head, list), update: () => load(list, [state.files], build) };
}
