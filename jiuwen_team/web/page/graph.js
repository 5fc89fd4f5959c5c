// The tasks as a graph, from left to right. A large round has a small square for each task, a stage to a block.

import { differs, fill, h, set } from "./dom.js";
import { link, state } from "./state.js";
import { statusName, t } from "./words.js";

const [HEIGHT, ROW, GAP, NARROWEST, WIDEST] = [54, 66, 40, 136, 220];
const [MOST_CARDS, MOST_ROWS] = [48, 12];

/** Sort the tasks into stages. A task's stage is the one after that of its latest dependency. */
function stagesOf(tasks) {
  const byId = new Map(tasks.map((task) => [task.id, task]));
  const depths = new Map();
  const depth = (id) => depths.get(id) ?? depths.set(id, Math.max(-1, ...byId.get(id).depends_on.map(depth)) + 1).get(id);
  const stages = [];
  for (const task of tasks) (stages[depth(task.id)] ??= []).push(task);
  return stages;
}

function drawCards(stages, nodes, room) {
  const width = Math.max(NARROWEST, Math.min(WIDEST, (room + GAP) / stages.length - GAP));
  const gap = stages.length > 1 ? Math.max(GAP, Math.min(110, (room - width * stages.length) / (stages.length - 1))) : 0;
  const rows = Math.max(...stages.map((stage) => stage.length));
  const places = new Map();
  const pull = (task) => task.depends_on.reduce((sum, id) => sum + places.get(id).y, 0) / (task.depends_on.length || 1);
  stages.forEach((stage, column) => {
    stage.sort((a, b) => pull(a) - pull(b)); // a task stands beside its dependencies, so that few edges cross
    stage.forEach((task, row) => places.set(task.id, { x: column * (width + gap), y: (row + (rows - stage.length) / 2) * ROW }));
  });
  const edges = stages.flat().flatMap((task) =>
    task.depends_on.map((id) => {
      const [from, to] = [places.get(id), places.get(task.id)];
      const [x, y, bend, end] = [from.x + width, from.y + HEIGHT / 2, to.x - gap, to.y + HEIGHT / 2];
      return h("path", { d: `M${x} ${y}H${bend}C${bend + gap / 2} ${y} ${bend + gap / 2} ${end} ${to.x} ${end}`, "data-from": id, "data-to": task.id });
    }),
  );
  const size = { width: `${stages.length * (width + gap) - gap}px`, height: `${(rows - 1) * ROW + HEIGHT}px` };
  const cards = [...places].map(([id, { x, y }]) => set(nodes.get(id), { style: { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${HEIGHT}px` } }));
  return h("div.cards", { style: size }, h("svg", { "aria-hidden": true }, edges), cards);
}

function drawSquares(stages, nodes) {
  const block = (stage, n) => h("div.stage", stages.length <= 20 && h("small", `${t("stage_number", n + 1)} · ${stage.length}`), h("div", stage.map((task) => nodes.get(task.id))));
  return h("div.squares", stages.map(block));
}

export function graph() {
  const element = h("div.graph", { role: "group", "aria-label": t("tasks"), onkeydown, onpointerover: point, onpointerleave: point });
  let [nodes, known, small, room, last] = [new Map(), new Map(), false, 0, [[]]];
  element.addEventListener("focusin", point);
  new ResizeObserver(([{ contentRect }]) => {
    room = Math.floor(contentRect.width);
    requestAnimationFrame(() => update(...last));
  }).observe(element);

  /** Mark what the task under the pointer depends on, and what depends on it. */
  function point({ target }) {
    const id = target.closest(".node")?.dataset.key;
    for (const [other, node] of nodes) {
      node.classList.toggle("related", !!id && (known.get(id).depends_on.includes(other) || known.get(other).depends_on.includes(id)));
    }
    for (const edge of element.querySelectorAll("path")) edge.classList.toggle("related", edge.dataset.from === id || edge.dataset.to === id);
  }

  /** The graph is one stop for Tab. The arrow keys move within it. */
  function onkeydown(event) {
    const all = [...element.querySelectorAll(".node")];
    const at = all.indexOf(event.target);
    const to = all[{ ArrowRight: at + 1, ArrowDown: at + 1, ArrowLeft: at - 1, ArrowUp: at - 1, Home: 0, End: all.length - 1 }[event.key]];
    if (!to) return;
    event.preventDefault();
    [event.target.tabIndex, to.tabIndex] = [-1, 0];
    to.focus();
  }

  function update(tasks, round) {
    last = [tasks, round];
    if (differs(element, [tasks.map((task) => [task.id, task.depends_on]), room, round])) {
      const stages = stagesOf(tasks);
      small = tasks.length > MOST_CARDS || stages.some((stage) => stage.length > MOST_ROWS);
      nodes = new Map(stages.flat().map(({ id }, n) => [id, h("a.node", { href: link("round", { round, task: id }), "data-key": id, tabindex: n ? -1 : 0 })]));
      known = new Map();
      fill(element, tasks.length > 0 && (small ? drawSquares(stages, nodes) : drawCards(stages, nodes, room)));
    }
    for (const task of tasks) {
      const node = nodes.get(task.id);
      node.classList.toggle("chosen", task.id === state.route.task);
      if (known.get(task.id) === task) continue;
      known.set(task.id, task);
      const detail = [statusName(task.status), task.member].filter(Boolean).join(" · ");
      set(node, { "data-status": task.status, title: `${task.title} · ${detail}`, "aria-label": `${task.title} · ${detail}` });
      if (!small) fill(node, h("strong", task.title), h("small", h("span.dot"), h("span", detail)));
    }
  }
  return { element, update };
}
