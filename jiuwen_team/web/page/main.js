// The page's frame: the list of teams, the conversation, and the tabs beside it.

import { get } from "./api.js";
import { conversation } from "./conversation.js";
import { differs, fill, h, paint, set } from "./dom.js";
import { files } from "./files.js";
import { handoffs } from "./handoffs.js";
import { members } from "./members.js";
import { memory } from "./memory.js";
import { past } from "./past.js";
import { round } from "./round.js";
import { freeName, sidebar } from "./sidebar.js";
import { go, link, refresh, start, state } from "./state.js";
import { taskDrawer } from "./task.js";
import { badge, empty, iconButton, ignoreStrayInput, redraw, toasts } from "./widgets.js";
import { language, t } from "./words.js";

const TABS = {
  round: ["round", round],
  handoffs: ["handoffs", handoffs],
  files: ["workspace", files],
  memory: ["memory", memory],
  members: ["members", members],
  past: ["past_rounds", past],
};
const narrow = matchMedia("(max-width: 60rem)");

function offeredTabs() {
  const { chat } = state;
  if (!chat) return [];
  const swarm = chat.exists && (chat.mode === "swarm" || chat.threads);
  const wanted = { handoffs: swarm, files: state.round || (chat.agent && state.route.tab === "files") };
  const tabs = Object.keys(TABS).filter((name) => (name in wanted ? wanted[name] : state.round));
  return swarm && chat.mode === "swarm" ? ["handoffs", ...tabs.filter((name) => name !== "handoffs")] : tabs;
}

function frame() {
  const [teams, title, tabs, notice] = [sidebar(), h("div.title"), h("nav.tabs", { "aria-label": t("views") }), h("div.notice", { role: "alert" })];
  const [talk, panel, aside] = [h("section.talk", { "aria-label": t("conversation") }), h("div.panel"), h("div")];
  const menu = iconButton("menu", t("teams"), () => app.classList.toggle("menu-open"));
  const shade = h("div.shade", { onclick: () => app.classList.remove("menu-open") });
  const app = h("div.app", teams.element, shade, h("main", h("header.top", menu, title, tabs), notice, h("div.columns", talk, panel, aside)));
  let [team, views] = [null, {}];
  addEventListener("hashchange", shade.onclick);
  addEventListener("keydown", (event) => {
    if (event.key !== "Escape" || document.querySelector("dialog")) return;
    shade.onclick();
    if (state.route.task) go(state.route.tab, { round: state.route.round });
  });
  narrow.onchange = refresh;
  fill(document.body, app, toasts);

  function draw() {
    const { route, chat } = state;
    if (team !== route.team) {
      [team, views] = [route.team, { talk: conversation(), task: taskDrawer() }];
      fill(talk, views.talk.element);
      fill(aside, views.task.element);
    }
    const offered = offeredTabs();
    const asked = offered.includes(route.tab) && route.tab;
    const tab = asked || (narrow.matches && (route.tab === "chat" || state.messages.length) ? null : offered[0]);
    const status = state.round?.state;
    document.title = `${status === "waiting" ? "● " : ""}${team} · Jiuwen Team`;
    set(app, { "data-view": tab ? "panel" : "talk" });
    paint(title, [team, status], () => [h("h1", team), status && badge(status)]);
    const tabLink = (name, label, current) => h("a", { href: link(name), "aria-current": current ? "page" : null, "data-key": name }, t(label));
    paint(tabs, [team, offered, tab, narrow.matches], () => [
      narrow.matches && offered.length > 0 && tabLink("chat", "conversation", !tab),
      offered.map((name) => tabLink(name, TABS[name][0], name === tab)),
    ]);
    if (narrow.matches && differs(app, [tab])) tabs.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
    const fault = state.fault || (state.connection === "lost" ? t("connection_lost") : chat?.fault);
    paint(notice, [fault], () => fault);
    teams.update();
    views.talk.update();
    if (tab) {
      const view = (views[tab] ??= TABS[tab][1]());
      if (panel.firstChild !== view.element) fill(panel, view.element);
      view.update();
    }
    views.task.update();
  }
  return () => redraw(draw);
}

document.documentElement.lang = language;
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
try {
  state.teams = await get("/api/teams");
  const named = () => location.hash.length > 2 || history.replaceState(null, "", link("", {}, state.teams[0]?.team ?? freeName()));
  addEventListener("hashchange", named);
  named();
  ignoreStrayInput();
  start(frame());
} catch (error) {
  const way = error.status === 401 ? t("token_missing") : error.message;
  fill(document.body, h("main.locked", h("img", { src: "/page/logo.svg", alt: "" }), empty("Jiuwen Team", way)));
}
