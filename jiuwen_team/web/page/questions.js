// What waits for the user: approvals and questions, of the round or of the conversation's swarm.

import { call, url } from "./api.js";
import { h } from "./dom.js";
import { state } from "./state.js";
import { ask, button, field } from "./widgets.js";
import { t, who } from "./words.js";

const post = (action, body) => call("POST", url(state.route.team, action), body);

function card(asked, decide) {
  const reason = field(t("Why not, or what to do instead"), "textarea", { name: "text", rows: 3 });
  const answer = field(t("Your answer"), "textarea", { name: "text", rows: 3, required: true });
  const choices = asked.approval
    ? [button(t("Approve"), () => decide("approve", ""), "primary"), button(t("Deny"), () => ask(t("Deny"), reason, t("Deny"), ({ text }) => decide("deny", text)))]
    : button(t("Answer"), () => ask(t("Answer"), [h("p", asked.text), answer], t("Send"), ({ text }) => decide("approve", text)), "primary");
  const title = t(asked.approval ? "{0} asks for your approval" : "{0} asks you", who(asked.sender));
  return h("div.question", h("strong", title, asked.task && h("small", ` · ${asked.task}`)), h("p", { tabindex: 0 }, asked.text), h("div.actions", choices));
}

function ofRound(asked) {
  const task = asked.task ?? asked.sender;
  return card(asked, (verdict, text) => (asked.approval || asked.task ? post(verdict, { task, text }) : post("send", { text })));
}

function ofSwarm(asked) {
  return card(asked, async (verdict, text) => {
    await call("PUT", url(state.route.team, "mode"), { mode: "swarm" });
    await post("messages", { text: `/${verdict} ${text}`.trim() });
  });
}

export const questions = () => [state.round?.waiting.map(ofRound), state.trail?.waiting.map(ofSwarm)];
