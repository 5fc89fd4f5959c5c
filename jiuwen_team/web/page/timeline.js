// What ran side by side: a bar for each task's latest attempt, and as many lanes for a member as it needed.

import { differs, fill, h, paint, set } from "./dom.js";
import { link, now } from "./state.js";
import { duration } from "./words.js";

const STEPS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 21600, 86400];

export function timeline() {
  const [rows, axis] = [h("div.lanes"), h("div.axis")];
  const element = h("div.timeline", rows, axis);
  let [tracks, bars] = [new Map(), new Map()];

  function update(all, live, round) {
    const tasks = all.filter((task) => task.started && (task.ended || !["ready", "blocked"].includes(task.status))).sort((a, b) => a.started - b.started);
    const members = [...new Set(tasks.map((task) => task.member ?? ""))];
    const start = tasks[0]?.started ?? 0;
    const present = live ? now() : Math.max(...tasks.map((task) => task.ended ?? task.started));
    const last = Math.max(start, ...tasks.map((task) => task.ended ?? present));
    const step = STEPS.find((seconds) => seconds * 5 >= last - start) ?? Math.ceil((last - start) / 5);
    const ticks = Math.max(1, Math.ceil((last - start) / step)); // the scale moves in steps, so most bars stand still
    const share = (seconds) => `${((seconds / (ticks * step)) * 100).toFixed(2)}%`;
    const height = tasks.length > 60 ? 7 : 22;
    if (differs(rows, [members, round, start])) {
      [tracks, bars] = [new Map(members.map((name) => [name, h("div.lane")])), new Map()];
      fill(rows, members.map((name) => [h("small", name), tracks.get(name)]));
    }
    set(element, { "data-thin": height < 10, style: { "--ticks": ticks, "--lane": `${height}px` } });
    paint(axis, [ticks, step], () => Array.from({ length: ticks }, (_, n) => h("small", duration(n * step))));
    const ends = new Map(members.map((name) => [name, []]));
    const left = new Map(bars);
    for (const task of tasks) {
      const [member, end] = [task.member ?? "", task.ended ?? present];
      const free = ends.get(member).findIndex((until) => until <= task.started);
      const lane = free < 0 ? ends.get(member).length : free;
      ends.get(member)[lane] = task.ended ?? Infinity;
      if (!bars.has(task.id)) bars.set(task.id, h("a.span", { href: link("round", { round, task: task.id }), tabindex: -1 }, task.title));
      const bar = bars.get(task.id);
      const style = { left: share(task.started - start), width: share(end - task.started), top: `${lane * height}px` };
      if (differs(bar, [style, task.status])) set(bar, { "data-status": task.status, title: `${task.title} · ${duration(end - task.started)}`, style });
      if (bar.parentNode !== tracks.get(member)) tracks.get(member).append(bar);
      left.delete(task.id);
    }
    for (const bar of left.values()) bar.remove();
    for (const [name, lanes] of ends) tracks.get(name).style.height = `${lanes.length * height}px`;
  }
  return { element, update };
}
