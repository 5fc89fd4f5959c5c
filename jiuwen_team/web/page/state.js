// What the page knows: the route, and a copy of what the server's stream has said of the open team.

import { listen, url } from "./api.js";

const blank = () => ({ chat: null, messages: [], draft: "", round: null, tasks: new Map(), saying: {}, calls: {}, trail: null, files: 0 });

export const state = { route: {}, teams: [], connection: "open", fault: "", ...blank() };

let render = () => {};
let due = false;
let stream = null;
let skew = 0;
let heardAt = 0;

/** Return the time on the server's clock, which also stamps the events. */
export const now = () => Date.now() / 1000 + skew;
export const isLive = (round) => round.state === "running" || round.state === "waiting";
export const isUnfinished = (number) => state.round?.round === number && state.round.status === "unfinished";
export const worked = (round) => round.seconds + (isLive(round) ? now() - heardAt : 0);

export function refresh() {
  if (due) return;
  due = true;
  requestAnimationFrame(() => {
    due = false;
    render();
  });
}

export function link(tab, query = {}, team = state.route.team) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return `#/${encodeURIComponent(team)}${tab ? `/${tab}` : ""}${given.size ? `?${given}` : ""}`;
}

export const go = (...to) => (location.hash = link(...to));

export function start(draw) {
  render = draw;
  addEventListener("hashchange", follow);
  // A browser allows six connections to one server, so a tab that is out of sight gives its own up.
  document.addEventListener("visibilitychange", connect);
  setInterval(() => state.round && isLive(state.round) && refresh(), 1000);
  follow();
}

function follow() {
  const [path, query] = location.hash.slice(2).replace(/%(?![0-9a-f]{2})/gi, "%25").split("?");
  const [team, tab] = path.split("/");
  const before = state.route.team;
  state.route = { ...Object.fromEntries(new URLSearchParams(query)), team: decodeURIComponent(team), tab };
  if (state.route.team !== before) {
    Object.assign(state, blank(), { fault: "" });
    connect();
  }
  refresh();
}

async function connect() {
  stream?.abort();
  const { signal } = (stream = new AbortController());
  for (let pause = 250; !document.hidden; pause = Math.min(pause * 2, 3000)) {
    let first = true;
    try {
      await listen(url(state.route.team, "live"), signal, (change) => {
        if (first) Object.assign(state, blank(), { connection: "open", fault: "" });
        [first, pause] = [false, 250];
        take(change);
      });
    } catch (error) {
      if (error.status === 401) return location.reload();
      if (!signal.aborted) state.fault = error.status ? error.message : "";
    }
    if (signal.aborted) return;
    state.connection = "lost";
    refresh();
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (signal.aborted) return;
  }
}

function take({ tasks = [], messages = [], now: at, ...parts }) {
  skew = at - Date.now() / 1000;
  if ("round" in parts) {
    heardAt = at;
    if (parts.round?.round !== state.round?.round) state.tasks = new Map();
  }
  Object.assign(state, parts);
  for (const task of tasks) state.tasks.set(task.id, task);
  state.messages.push(...messages);
  refresh();
}
