// A round: its goal, its budget, its graph, what each member does, its timeline and its answer.

import { call, get, url } from "./api.js";
import { differs, h, paint, rendered } from "./dom.js";
import { graph } from "./graph.js";
import { questions } from "./questions.js";
import { isLive, isUnfinished, link, refresh, state, worked } from "./state.js";
import { timeline } from "./timeline.js";
import { ask, attempt, avatar, badge, button, field, fileLink, section } from "./widgets.js";
import { count, dollars, duration, statusName, t, tokens, who } from "./words.js";

const STATUSES = ["done", "running", "review", "waiting", "failed", "ready", "blocked", "cancelled"];
const post = (action, body) => call("POST", url(state.route.team, action), body);

function resume(round) {
  const used = { tokens: tokens(round.usage), cost_usd: round.usage.cost_usd ?? 0, minutes: round.seconds / 60 };
  const spent = Object.keys(used).filter((name) => used[name] >= round.limits[name]);
  if (!spent.length) return post("resume", {});
  const labels = { tokens: t("tokens"), cost_usd: t("cost"), minutes: t("minutes") };
  const fields = spent.map((name) => field(labels[name], "input", { name, type: "number", step: "any", required: true, value: Math.ceil(used[name] * 2) }));
  const whyObsolete = () => !(isUnfinished(round.round) && state.round.state === "paused") && t("round_not_paused");
  ask(t("raise_budget"), [h("p", round.reason), fields], t("resume"), (budget) => post("resume", budget), whyObsolete);
}

function heading(round, earlier) {
  const subject = `round ${round.team} ${round.round}`;
  const whyObsolete = () => !isUnfinished(round.round) && t("round_ended");
  const stop = () => ask(t("confirm_stop"), h("p", t("stop_explanation")), t("stop"), () => post("stop"), whyObsolete);
  const actions = [
    earlier && h("a.button", { href: link("round") }, t("latest_round")),
    round.state === "paused" && button(t("resume"), () => resume(round), { kind: "primary", symbol: "play", subject }),
    round.status === "unfinished" && button(t("stop"), stop, { symbol: "stop", subject }),
  ];
  return [
    h("div.headline", h("div", h("small", t("round_number", round.round), earlier && badge(round.state)), h("h2", { title: round.goal }, round.goal)), h("div.actions", actions)),
    round.state === "paused" && h("p.paused", round.reason || t("leader_gone")),
  ];
}

function meter(label, value, most, parts, note) {
  const bars = parts.map(([status, share]) => h("span", { "data-status": status, style: { width: `${Math.min(1, share) * 100}%` } }));
  return h("div.meter", h("small", label), h("div", h("strong", value), h("small", most && ` / ${most}`)), h("div.track", bars), note && h("small.note", note));
}

function meters(round, tally, total, seconds) {
  const { usage, limits } = round;
  const used = (share) => (share ? [[share >= 1 ? "failed" : share > 0.8 ? "waiting" : "running", share]] : []);
  const estimated = usage.estimated_tokens > 0 && t("tokens_estimated", count(usage.estimated_tokens));
  const priced = usage.cost_usd != null;
  return [
    meter(t("tasks"), `${tally.find(([status]) => status === "done")?.[1] ?? 0}`, `${total}`, tally.map(([status, n]) => [status, n / total])),
    meter(t("tokens"), count(tokens(usage)), count(limits.tokens), used(tokens(usage) / limits.tokens), estimated),
    meter(priced || !usage.calls ? t("cost") : t("cost_unknown"), priced ? dollars(usage.cost_usd) : "–", `$${limits.cost_usd}`, used(usage.cost_usd / limits.cost_usd)),
    meter(t("time"), duration(seconds), duration(limits.minutes * 60), used(seconds / 60 / limits.minutes)),
  ];
}

function doing(task) {
  const last = state.calls[task.id];
  if (task.status !== "running") return statusName(task.status);
  return state.saying[task.id]?.slice(-120) || (last ? `${last.name} ${last.arguments.match(/:\s*"([^"]*)/)?.[1] ?? ""}` : t("thinking"));
}

/** Return a row for each member: its name, its tokens, and its lines of [task, title, what it does]. */
function crew(round, tasks) {
  const live = isLive(round);
  const busy = live ? tasks.filter((task) => ["running", "waiting", "review"].includes(task.status)) : [];
  const leading = !live ? t("idle") : busy.length ? t("waits_for_members") : round.state === "waiting" ? t("waits_for_user") : state.saying[""]?.slice(-120) || t("thinking");
  const rows = [["leader", [["leader", t("leader_role"), leading, live && !busy.length && round.state]], 0]];
  for (const name of new Set(tasks.map((task) => task.member).filter(Boolean))) {
    const own = busy.filter((task) => task.member === name);
    const done = tasks.filter((task) => task.member === name && task.status === "done").length;
    const lines = own.slice(0, 3).map((task) => [task.id, task.title, doing(task), task.status]);
    rows.push([name, lines.length ? lines : [[null, round.members[name], done ? t("tasks_done", done) : t("idle")]], own.length - lines.length]);
  }
  return rows.map((row) => [...row, tokens(round.usage_by_member[row[0]])]);
}

function crewRow([name, lines, more, spent]) {
  const line = ([task, title, text, status]) =>
    h(task ? "a.line" : "div.line", { href: task && link("round", { round: state.route.round, task }), "data-key": task, "data-status": status }, h("span", title), h("small", text));
  const head = h("div.spread", h("strong", who(name)), h("small", t("token_count", count(spent))));
  return h("li", avatar(who(name)), h("div", head, lines.map(line), more > 0 && h("small", t("more_tasks", more))));
}

export function round() {
  const [head, waiting, figures, legend, people, answer] = [h("div"), h("div.questions"), h("div.meters"), h("div.legend"), h("ul.crew"), h("div")];
  const [dag, lanes] = [graph(), timeline()];
  const plan = h("section.card", h("div.spread", h("h2", t("plan")), legend), dag.element);
  const history = section(t("timeline"), lanes.element);
  const element = h("div.page.round", head, waiting, figures, answer, plan, section(t("members"), people), history);
  let earlier = null;

  function update() {
    const number = +state.route.round !== state.round.round && state.route.round;
    if (differs(element, [number])) {
      earlier = null;
      if (number) attempt(async () => refresh((earlier = await get(url(state.route.team, { round: number })))));
    }
    const shown = number ? earlier : state.round;
    element.hidden = !shown;
    if (!shown) return;
    const tasks = number ? shown.tasks : [...state.tasks.values()];
    const tally = STATUSES.map((status) => [status, tasks.filter((task) => task.status === status).length]).filter(([, n]) => n);
    const seconds = isLive(shown) ? Math.floor(worked(shown)) : shown.seconds;
    const rows = crew(shown, tasks);
    paint(head, [shown.round, shown.state, shown.reason, number], () => heading(shown, number));
    paint(waiting, [shown.waiting, state.trail?.waiting], () => shown.waiting.length > 0 && questions());
    paint(figures, [tally, shown.usage, shown.limits, seconds], () => meters(shown, tally, tasks.length, seconds));
    paint(legend, tally, () => tally.map(([status, n]) => h("span", h("span.dot", { "data-status": status }), `${statusName(status)} ${n}`)));
    paint(people, [rows, number], () => rows.map(crewRow));
    paint(answer, [shown.answer, shown.answer && shown.artifacts], () => shown.answer && section(
      t("result"),
      rendered(shown.answer_html),
      shown.unverified > 0 && h("p.paused", t("unverified_claims", shown.unverified)),
      h("div.chips", shown.artifacts.slice(0, 12).map((path) => fileLink(path))),
    ));
    plan.hidden = !tasks.length;
    history.hidden = !tasks.some((task) => task.started);
    dag.update(tasks, number);
    lanes.update(tasks, isLive(shown), number);
  }
  return { element, update };
}
