// The team's memory, by kind. Each entry says where it came from, and can be changed.

import { call, get, url } from "./api.js";
import { h } from "./dom.js";
import { link, state } from "./state.js";
import { ask, button, empty, field, load, some } from "./widgets.js";
import { t } from "./words.js";

const KINDS = { decision: "Decisions", lesson: "Lessons", member: "About members", context: "Context" };
const change = (body) => call("PATCH", url(state.route.team, "memory"), body);

/** The server removes an entry that is named in this way only if it has not changed since it was shown. */
const asShown = ({ kind, title, text }) => ({ kind, title, text });

function edit(entry) {
  const kinds = Object.entries(KINDS).map(([value, label]) => h("option", { value, selected: value === entry?.kind }, t(label)));
  const fields = [
    field(t("Title"), "input", { name: "title", required: true, value: entry?.title, autocomplete: "off" }),
    field(t("Text"), "textarea", { name: "text", rows: 6 }, entry?.text),
    field(t("Kind"), "select", { name: "kind" }, kinds),
  ];
  ask(t(entry ? "Edit" : "Add an entry"), fields, t("Save"), (values) => change({ add: [values], remove: entry ? [asShown(entry)] : [] }));
}

function origin(text) {
  const round = text.match(/^round (\d+)$/)?.[1];
  return round ? h("a", { href: link("round", { round }) }, t("Round {0}", round)) : text.replace("the user", t("user")) || t("Written by hand");
}

function card(entry) {
  const forget = () => ask(t("Forget this entry?"), h("p", entry.title), t("Forget"), () => change({ remove: [asShown(entry)] }));
  const options = { kind: "quiet", subject: `entry ${entry.kind} ${entry.title}` };
  const actions = entry.kind && h("div.actions", button(t("Edit"), () => edit(entry), options), button(t("Forget"), forget, options));
  return h("article.card.entry", h("h3", entry.title), h("p", entry.text), h("div.spread", h("small", origin(entry.origin)), actions));
}

export function memory() {
  const [list, counts] = [h("div.groups"), new Map()];
  const head = h("div.headline", h("div", h("h2", t("Team memory")), h("small", t("What the team carries from one round to the next."))), button(t("Add an entry"), () => edit(), { symbol: "plus" }));

  async function build() {
    const entries = (await get(url(state.route.team, "memory"))).reverse();
    if (!entries.length) return empty(t("Nothing is remembered yet"), t("Decisions and lessons are noted at the end of each round."));
    return Object.entries({ ...KINDS, "": "Other notes" }).map(([kind, label]) => {
      const own = entries.filter((entry) => entry.kind === kind);
      return own.length > 0 && h("section", h("h2.label", `${t(label)} · ${own.length}`), h("div.grid", some(counts, kind, own, card)));
    });
  }
  return { element: h("div.page", head, list), update: () => load(list, [state.files], build) };
}
