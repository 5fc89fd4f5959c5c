// The conversation: its messages, the reply that is being written, and the box to write in.

import { call, url } from "./api.js";
import { h, icon, paint, rendered, set } from "./dom.js";
import { questions } from "./questions.js";
import { isLive, state } from "./state.js";
import { attempt, button, fileLink, holdDuring, iconButton, segments, toast } from "./widgets.js";
import { moment, t } from "./words.js";

const MODES = {
  agent: ["mode_agent", "agent_description", "agent_placeholder"],
  team: ["mode_team", "team_description", "team_placeholder"],
  swarm: ["mode_swarm", "swarm_description", "swarm_placeholder"],
};

function bubble({ sender, text, html, files, at }) {
  const body = sender === "user" ? h("p", text) : rendered(html);
  const attached = files.length > 0 && h("div.chips", files.slice(0, 8).map(({ path, agent }) => fileLink(path, agent)), files.length > 8 && h("small", `+${files.length - 8}`));
  return h("div.message", { "data-sender": sender, title: sender === "user" && moment(at) }, body, attached);
}

export function conversation() {
  const { team } = state.route;
  const unsent = `unsent ${team}`;
  const [welcome, log, waiting, draft] = [h("div.welcome"), h("div.log", { role: "log" }), h("div.questions"), h("div.draft")];
  const [working, sources, modes] = [h("div.working"), h("div.chips"), h("div")];
  const scroller = h("div.scroller", { tabindex: -1 }, h("div.column", welcome, log, draft, working, waiting));
  const box = h("textarea", { rows: 2, "aria-label": t("message"), oninput: () => (sessionStorage[unsent] = box.value), onkeydown }, sessionStorage[unsent]);
  const picker = h("input", { type: "file", multiple: true, hidden: true, onchange: () => upload([...picker.files]) });
  const send = h("button.send", { title: t("send"), "aria-label": t("send") }, icon("send"));
  const bar = h("div.bar", modes, iconButton("attach", t("add_sources"), () => picker.click(), "sources"), picker, send);
  const form = h("form.composer", { onsubmit }, sources, box, bar);
  const element = h("div.conversation", { ondragover: (event) => event.preventDefault(), ondrop }, scroller, h("div.column", form));
  let [shown, pinned] = [0, true];
  let [choosing, uploading] = [Promise.resolve(), Promise.resolve()]; // a message waits for its mode and its sources
  scroller.onscroll = () => (pinned = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60);
  const keepPinned = () => pinned && (scroller.scrollTop = scroller.scrollHeight);
  const resized = new ResizeObserver(keepPinned);
  for (const part of [scroller, scroller.firstChild]) resized.observe(part);

  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return; // 229: Safari's IME
    event.preventDefault();
    form.requestSubmit();
  }

  async function onsubmit(event) {
    event.preventDefault();
    const text = box.value.trim();
    if (!text) return;
    [box.value, pinned] = ["", true];
    await Promise.all([choosing, uploading]);
    if (!(await attempt(() => call("POST", url(team, "messages"), { text })))) box.value = `${text}\n${box.value}`.trim();
    sessionStorage[unsent] = box.value;
  }

  function ondrop(event) {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    upload([...event.dataTransfer.files]);
  }

  function upload(chosen) {
    picker.value = "";
    uploading = holdDuring("sources", uploading.then(() => addSources(chosen)));
  }

  async function addSources(chosen) {
    for (const file of chosen) {
      if (await attempt(() => call("PUT", url(team, "sources", file.name), file))) toast(t("source_added", file.name));
    }
  }

  function choose(mode) {
    choosing = choosing.then(() => attempt(() => call("PUT", url(team, "mode"), { mode })));
    box.focus();
  }

  function greeting(mode) {
    if (state.round) return h("p.hint", t(isLive(state.round) ? "steering_hint" : "next_goal_hint"));
    const card = ([name, [label, text]]) =>
      h("button", { type: "button", "aria-pressed": name === mode, "data-key": name, onclick: () => choose(name) }, icon(name), h("strong", t(label)), h("span", t(text)));
    return [h("img", { src: "/page/logo.svg", alt: "" }), h("h2", t("welcome")), h("div.modes", Object.entries(MODES).map(card))];
  }

  function activity() {
    const tasks = [...state.tasks.values()];
    const done = tasks.filter((task) => task.status === "done").length;
    if (state.round?.state === "running") return tasks.length ? t("task_progress", done, tasks.length) : t("leader_planning");
    return state.chat.busy.some((mode) => mode !== "team" || state.round?.state !== "waiting") && t("working");
  }

  function update() {
    const { chat, messages, round } = state;
    if (!chat) return;
    const steering = chat.mode === "team" && round && isLive(round);
    paint(welcome, [messages.length > 0, chat.mode, round?.state], () => !messages.length && greeting(chat.mode));
    log.append(...messages.filter((message) => message.number > shown).map(bubble));
    shown = messages.at(-1)?.number ?? shown;
    const doing = activity();
    const stoppable = chat.mode !== "team" && chat.busy.includes(chat.mode); // a round has its own button
    const stop = () => call("POST", url(team, "messages"), { text: "/stop" });
    paint(draft, [state.draft], () => state.draft);
    paint(working, [doing, stoppable], () => doing && [h("span.dot", { "data-status": "running" }), doing, stoppable && button(t("stop"), stop, { kind: "quiet", symbol: "stop", subject: "conversation" })]);
    paint(waiting, [round?.waiting, state.trail?.waiting], questions);
    paint(sources, chat.sources, () => chat.sources.map((name) => h("span.chip", icon("attach"), h("span", name))));
    paint(modes, [chat.mode], () => segments(t("mode"), Object.entries(MODES).map(([name, [label]]) => [name, t(label), name]), chat.mode, choose));
    set(box, { placeholder: t(steering ? "steering_placeholder" : MODES[chat.mode][2]) });
    if (waiting.firstChild) keepPinned(); // at once, because `redraw` is about to look whether the requests have moved
  }
  return { element, update };
}
