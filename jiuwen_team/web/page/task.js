// One task, or the leader: its outputs, messages and steps.

import { call, get, url } from "./api.js";
import { differs, fill, h } from "./dom.js";
import { go, isLive, isUnfinished, link, now, state } from "./state.js";
import { ask, badge, button, field, fileLink, fold, iconButton, load } from "./widgets.js";
import { count, duration, t, who } from "./words.js";

const KINDS = { told: "step_input", compacted: "step_compaction", returned: "result" };

const isFinished = (task) => ["done", "failed", "cancelled"].includes(task?.status);

function actions(task) {
  const [{ team }, { round }] = [state.route, state.round];
  const to = task ? task.member : "leader";
  const textField = (label, required) => field(label, "textarea", { name: "text", rows: 4, required });

  function redo() {
    const fields = [h("p", t("redo_explanation")), textField(t("redo_feedback"), false)];
    const whyObsolete = () => (state.round?.round !== round ? t("round_ended") : !isFinished(state.tasks.get(task.id)) && t("redo_under_way"));
    ask(t("redo"), fields, t("redo"), ({ text }) => call("POST", url(team, "redo"), { task: task.id, feedback: text }), whyObsolete);
  }

  function send() {
    const post = ({ text }) => call("POST", url(team, "send"), { text: task ? `@${to} ${text}` : text });
    ask(t("message_to", who(to)), textField(t("message"), true), t("send"), post, () => !isUnfinished(round) && t("round_ended"));
  }

  if (isFinished(task)) return button(t("redo"), redo, { symbol: "redo" });
  return to && isUnfinished(round) && button(t("send_message"), send, { symbol: "send" });
}

function step(opened, key, { kind, text, calls, error }) {
  const folded = (name, label, gist, body) => fold(opened, name, false, [h("strong", label), h("span", gist.slice(0, 160))], h("pre", body));
  if (kind !== "replied") return h("li", { "data-error": error }, folded(key, t(error ? "error" : KINDS[kind]), text, text));
  const made = calls.map(({ name, arguments: given }, n) => {
    const values = Object.entries(JSON.parse(given)).map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value, null, 2)]);
    return folded(`${key} ${n}`, h("code", name), values[0]?.[1] ?? "", values.map((pair) => pair.join(": ")).join("\n"));
  });
  return h("li.reply", text && h("p", text), made);
}

const attemptTitle = (number, review) => t(review ? "attempt_review" : "attempt_number", number);

export function taskDrawer() {
  const element = h("aside.drawer", { hidden: true, tabindex: -1, "aria-label": t("task") });
  const opened = new Map();
  let [shown, opener] = [null, null];

  async function build({ team, tab, round, task: id }) {
    const details = await get(url(team, "tasks", id, { round }));
    if (id !== shown || (!differs(opened, [details, round, state.round?.status]) && element.querySelector("header"))) return;
    const { task, description, summary, note, outputs, written, messages, attempts } = details;
    const part = (title, content, present = content.length) => present > 0 && h("section", h("h3", t(title)), content);
    const facts = task && [task.member, t("token_count", count(task.tokens)), task.started && task.ended && duration(task.ended - task.started)];
    const awaited = outputs.filter((path) => !written.includes(path)).map((path) => h("span.chip.awaited", path.split("/").pop()));
    return [
      h("header", h("div", h("small", task?.id), h("h2", task?.title ?? t("leader"))), iconButton("close", t("close"), () => go(tab, { round }))),
      h("div.facts", task && [badge(task.status), h("small", facts.filter(Boolean).join(" · "))], !round && h("div.actions", actions(task))),
      note && h("p.paused", note),
      part("description", h("p", description), description.length),
      part("depends_on", h("div.chips", task?.depends_on.map((other) => h("a.chip", { href: link(tab, { round, task: other }) }, other))), task?.depends_on.length),
      part("summary", h("p", summary), summary.length),
      part("outputs", h("div.chips", written.map((path) => fileLink(path)), awaited), written.length + awaited.length),
      part("messages", messages.map(({ sender, text }) => h("p", h("strong", `${who(sender)} `), text))),
      part("steps", attempts.map(({ number, review, steps }) => [
        attempts.length > 1 && h("h4", attemptTitle(number, review)),
        h("ol.steps", steps.map((each, n) => step(opened, `${id} ${number} ${review} ${n}`, each))),
      ])),
    ];
  }

  function update() {
    const { route, round } = state;
    const id = (round && route.task) || null;
    if (id !== shown) {
      if (!shown) opener = document.activeElement;
      fill(element);
      element.hidden = !(shown = id);
      (id ? element : opener)?.focus({ preventScroll: true });
    }
    const task = state.tasks.get(id);
    // The live stream does not carry steps, so they are fetched again each second while the work runs.
    const progress = id && [task, round.status, round.waiting, !route.round && isLive(round) && !task?.ended && Math.floor(now())];
    load(element, [id, route.round, progress], async () => id && build(route));
  }
  return { element, update };
}
