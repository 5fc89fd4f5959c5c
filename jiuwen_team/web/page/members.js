// The roster: each member's AGENT.md, skills and memory.

import { get, url } from "./api.js";
import { h } from "./dom.js";
import { state } from "./state.js";
import { avatar, empty, fold, load } from "./widgets.js";
import { t } from "./words.js";

export function members() {
  const element = h("div.grid");
  const opened = new Map();

  function card({ name, role, model, tools, agent_md, skills, memory }) {
    const listing = (title, items) =>
      fold(opened, `${name} ${title}`, items.length > 0 && items.length < 6, `${t(title)} · ${items.length}`, items.length ? h("ul", items.map(([head, text]) => h("li", head && h("strong", `${head} `), text))) : h("small", t("none_yet")));
    return h(
      "article.card.member",
      h("header", avatar(name), h("div", h("h2", name), h("small", role)), h("div.chips", [model, ...tools].filter(Boolean).map((text) => h("span.chip", text)))),
      fold(opened, `${name} file`, true, "AGENT.md", h("pre", agent_md.trim())),
      listing("skills", Object.entries(skills)),
      listing("memory", memory.map(({ title, text }) => [title, text])),
    );
  }

  async function build() {
    const roster = await get(url(state.route.team, "members"));
    return roster.length ? roster.map(card) : empty(t("no_members"), t("no_members_hint"));
  }
  return { element: h("div.page", element), update: () => load(element, [state.files, state.round.members], build) };
}
