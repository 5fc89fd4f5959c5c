// A swarm's trail: for each message, who handed it to whom, and why.

import { get, url } from "./api.js";
import { h, icon, paint } from "./dom.js";
import { state } from "./state.js";
import { avatar, empty, fold, load } from "./widgets.js";
import { t } from "./words.js";

const NOTES = { completed: "completed", open_questions: "open_questions", evidence_ids: "evidence", allowed_scopes: "allowed_scopes", return_to: "return_to" };

function part({ agent, calls, handoff, reply }) {
  const notes = Object.entries(NOTES).filter(([key]) => handoff?.[key]?.length);
  return h(
    "li",
    avatar(agent),
    h(
      "div",
      h("strong", agent, handoff ? [icon("arrow"), handoff.target] : h("small", t("replies"))),
      calls.map((made) => h("code", made)),
      h("p", handoff?.reason ?? reply),
      notes.map(([key, label]) => h("small", `${t(label)}: ${[handoff[key]].flat().join("; ")}`)),
    ),
  );
}

function trail({ flagged, exchanges }) {
  return [
    flagged && h("p.paused", t("needs_person", flagged)),
    exchanges.toReversed().map(({ message, parts }) => h("section.card", h("h2", message), h("ol.trail", parts.map(part)))),
  ];
}

export function handoffs() {
  const [own, others] = [h("div.groups"), h("div.groups")];
  const opened = new Map();

  async function build() {
    const threads = (await get(url(state.route.team, "threads"))).filter(({ topic }) => topic !== state.trail?.topic);
    const folded = (thread) => fold(opened, thread.topic, false, thread.exchanges[0]?.message.slice(0, 100), h("div.groups", trail(thread)));
    return threads.length > 0 && [h("h2.label", t("other_threads")), threads.map(folded)];
  }

  function update() {
    const { trail: now } = state;
    paint(own, now, () => {
      if (!now?.exchanges.length) return empty(t("no_handoffs"), t("no_handoffs_hint"));
      return [h("div.headline", h("div", h("h2", t("handoffs")), now.active && h("small", t("active_agent", now.active)))), trail(now)];
    });
    load(others, [now?.topic, state.chat.threads], build);
  }
  return { element: h("div.page", own, others), update };
}
