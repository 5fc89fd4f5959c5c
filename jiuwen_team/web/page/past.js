// The team's rounds, the latest first.

import { get, url } from "./api.js";
import { h } from "./dom.js";
import { link, state } from "./state.js";
import { badge, load } from "./widgets.js";
import { t } from "./words.js";

function card({ number, goal, status, answer }) {
  const latest = number === state.round.round;
  return h(
    "a.card.past",
    { href: link("round", { round: !latest && number }), "data-key": number },
    h("div.spread", h("small", t("round_number", number)), badge(latest ? state.round.state : status)),
    h("h2", goal),
    h("p", answer.slice(0, 400).replace(/[*#`]/g, "")),
  );
}

export function past() {
  const element = h("div.page");
  const build = async () => (await get(url(state.route.team, "rounds"))).map(card);
  return { element, update: () => load(element, [state.round.round, state.round.state], build) };
}
