// The list of teams, and the reader's own settings.

import { get, url } from "./api.js";
import { h, paint } from "./dom.js";
import { go, link, state } from "./state.js";
import { ask, button, field, iconButton } from "./widgets.js";
import { language, statusName, t } from "./words.js";

export function freeName() {
  const taken = new Set(state.teams.map((listed) => listed.team));
  for (let number = 1; ; number++) if (!taken.has(`team-${number}`)) return `team-${number}`;
}

function newTeam() {
  const input = { name: "name", value: freeName(), required: true, maxlength: 60, pattern: "[^.\\/][^\\/]*", autocomplete: "off" };
  ask(t("new_team"), field(t("name"), "input", { ...input, onfocus: (event) => event.target.select() }), t("create"), async ({ name }) => {
    await get(url(name.trim(), "messages")); // a name that cannot be used is refused here
    go("", {}, name.trim());
  });
}

function switchTheme() {
  const now = localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  document.documentElement.dataset.theme = localStorage.theme = now === "dark" ? "light" : "dark";
}

function switchLanguage() {
  localStorage.language = language === "en" ? "zh-CN" : "en";
  location.reload();
}

function shownStatus(listed, open) {
  if (listed.status === "newer") return "newer";
  return (listed.team === open && state.round?.state) || listed.state;
}

export function sidebar() {
  const list = h("nav.teams", { "aria-label": t("teams") });
  const search = h("input", { type: "search", placeholder: t("find_team"), "aria-label": t("find_team"), oninput: update });
  const element = h(
    "aside.sidebar",
    h("div.brand", h("img", { src: "/page/logo.svg", alt: "" }), "Jiuwen Team"),
    button(t("new_team"), newTeam, { symbol: "plus" }),
    search,
    list,
    h("footer", button(language === "en" ? "中文" : "English", switchLanguage, { kind: "quiet" }), iconButton("theme", t("switch_theme"), switchTheme)),
  );

  function update() {
    const open = state.chat?.team ?? state.route.team;
    const all = state.teams.some((listed) => listed.team === open) ? state.teams : [{ team: open }, ...state.teams];
    const rows = all
      .filter(({ team, goal }) => `${team} ${goal ?? ""}`.toLowerCase().includes(search.value.toLowerCase()))
      .map((listed) => [listed.team, listed.goal, shownStatus(listed, open)]);
    search.hidden = all.length < 10 && !search.value;
    paint(list, [rows, open], () =>
      rows.map(([team, goal, status]) =>
        h(
          "a",
          { href: link("", {}, team), "aria-current": team === open ? "page" : null, "data-key": team },
          h("span.dot", status ? { "data-status": status, role: "img", "aria-label": statusName(status), title: statusName(status) } : {}),
          h("strong", team),
          h("small", goal || t("no_round")),
        ),
      ),
    );
  }
  return { element, update };
}
