// What waits for the user: approvals and questions, of the round or of the conversation's swarm.

import { call, url } from "./api.js";
import { h } from "./dom.js";
import { state } from "./state.js";
import { ask, button, field } from "./widgets.js";
import { t, who } from "./words.js";

const waiting = () => [...(state.round?.waiting ?? []), ...(state.trail?.waiting ?? [])];

function card(asked) {
  const { team } = state.route;
  const subject = `request ${asked.id}`;
  const post = (action, text) => call("POST", url(team, action), { request: asked.id, text });
  const whyObsolete = () => !waiting().some(({ id }) => id === asked.id) && t("request_settled");

  function deny() {
    const reason = field(t("denial_reason"), "textarea", { name: "text", rows: 3, autofocus: true });
    ask(t("deny"), [h("p.quoted", asked.text), reason], t("deny"), ({ text }) => post("deny", text), whyObsolete);
  }

  function answer() {
    const reply = field(t("your_answer"), "textarea", { name: "text", rows: 3, required: true, autofocus: true });
    ask(t("answer"), [h("p.quoted", asked.text), reply], t("send"), ({ text }) => post("send", text), whyObsolete);
  }

  const choices = asked.approval
    ? [button(t("approve"), () => post("approve", ""), { kind: "primary", subject }), button(t("deny"), deny, { subject })]
    : button(t("answer"), answer, { kind: "primary", subject });
  const title = t(asked.approval ? "asks_approval" : "asks_question", who(asked.sender));
  const text = h("p", { tabindex: 0, "data-key": subject }, asked.text);
  return h("div.question", h("strong", title, asked.task && h("small", ` · ${asked.task}`)), text, h("div.actions", choices));
}

export const questions = () => waiting().map(card);
