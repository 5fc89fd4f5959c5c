// The list of teams, and the reader's own settings.

import { get, url } from "./api.js";
import { h, paint } from "./dom.js";
import { go, link, state } from "./state.js";
import { ask, button, field, iconButton } from "./widgets.js";
import { language, t } from "./words.js";

export function freeName() {
  const taken = new Set(state.teams.map((listed) => listed.team));
  for (let number = 1; ; number++) if (!taken.has(`team-${number}`)) return `team-${number}`;
}

function newTeam() {
  const input = { name: "name", value: freeName(), required: true, maxlength: 60, pattern: "[^.\\/][^\\/]*", autocomplete: "off" };
  ask(t("New team"), field(t("Name"), "input", { ...input, onfocus: (event) => event.target.select() }), t("Create"), async ({ name }) => {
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

export function sidebar() {
  const list = h("nav.teams", { "aria-label": t("Teams") });
  const search = h("input", { type: "search", placeholder: t("Find a team"), "aria-label": t("Find a team"), oninput: update });
  const element = h(
    "aside.sidebar",
    h("div.brand", h("img", { src: "/page/logo.svg", alt: "" }), "Jiuwen Team"),
    button(t("New team"), newTeam, { symbol: "plus" }),
    search,
    list,
    h("footer", button(language === "en" ? "中文" : "English", switchLanguage, { kind: "quiet" }), iconButton("theme", t("Light or dark"), switchTheme)),
  );

  function update() {
    const open = state.chat?.team ?? state.route.team;
    const all = state.teams.some((listed) => listed.team === open) ? state.teams : [{ team: open }, ...state.teams];
    const rows = all
      .filter(({ team, goal }) => `${team} ${goal ?? ""}`.toLowerCase().includes(search.value.toLowerCase()))
      .map(({ team, goal, state: status }) => [team, goal, (team === open && state.round?.state) || status]);
    search.hidden = all.length < 10 && !search.value;
    paint(list, [rows, open], () =>
      rows.map(([team, goal, status]) =>
        h(
          "a",
          { href: link("", {}, team), "aria-current": team === open ? "page" : null, "data-key": team },
          h("span.dot", status ? { "data-status": status, role: "img", "aria-label": t(status), title: t(status) } : {}),
          h("strong", team),
          h("small", goal || t("No round yet")),
        ),
      ),
    );
  }
  return { element, update };
}
