// The small parts that several views are made of, and the rules that make an action happen once, to what was meant.

import { differs, fill, h, icon, paint, set } from "./dom.js";
import { link, state } from "./state.js";
import { statusName, t } from "./words.js";

const SETTLING_MS = 500; // about as long as a person takes to notice that the page has changed
const DOUBLE_TAP_MS = 400;
const DOUBLE_TAP_PIXELS = 40;

const explain = (error) => (error.status ? error.message : t("server_unreachable"));

export const toasts = h("div.toasts", { role: "status" });

export function toast(text, failed = false) {
  const note = h("div.toast", { "data-failed": failed }, text);
  toasts.append(note);
  setTimeout(() => note.remove(), failed ? 8000 : 3000);
}

/** Do what the user asked for, and say why if it cannot be done. Returns whether it succeeded. */
export async function attempt(action) {
  try {
    await action();
    return true;
  } catch (error) {
    toast(explain(error), true);
    return false;
  }
}

/** Stop the clicks and keys that nobody means: the second of a double click or a double tap, a key that is held down,
 * and any on an inert button. They are stopped for the whole page, because they may land on another element. */
export function ignoreStrayInput() {
  let [lastTap, isSecondTap] = [null, false];
  const intercept = (type, listener) => addEventListener(type, listener, { capture: true });

  function ignore(event) {
    event.preventDefault();
    event.stopPropagation();
  }

  // Not every browser counts taps in `detail`.
  intercept("pointerdown", (event) => {
    const tap = event.pointerType === "mouse" ? null : { at: event.timeStamp, x: event.screenX, y: event.screenY };
    isSecondTap = !!tap && !!lastTap && tap.at - lastTap.at < DOUBLE_TAP_MS && Math.hypot(tap.x - lastTap.x, tap.y - lastTap.y) < DOUBLE_TAP_PIXELS;
    lastTap = tap;
  });
  // A stray press must not move the focus either. A click that the keyboard made has a `detail` of 0.
  for (const type of ["mousedown", "click"]) {
    intercept(type, (event) => {
      const control = event.target.closest("button, a");
      const isRepeat = event.detail > 1 || (event.detail === 1 && isSecondTap);
      if (control && (isRepeat || control.matches("[aria-disabled=true]"))) ignore(event);
    });
  }
  intercept("keydown", (event) => {
    const isEnter = event.key === "Enter" && !(event.shiftKey && event.target.matches("textarea"));
    if (event.repeat && (isEnter || (event.key === " " && event.target.matches("button")))) ignore(event);
  });
}

// A button's subject is what it acts on, such as a request or a file. The reasons for being inert are counted by
// subject and not by element, so they outlast a redraw. `aria-disabled`, unlike `disabled`, lets a button keep the focus.
const holds = new Map();

function countHolds(subject, change) {
  const count = (holds.get(subject) ?? 0) + change;
  if (count) holds.set(subject, count);
  else holds.delete(subject);
  for (const control of document.querySelectorAll(`[data-subject="${CSS.escape(subject)}"]`)) set(control, { "aria-disabled": count > 0 });
}

function holdBriefly(subject) {
  countHolds(subject, 1);
  setTimeout(() => countHolds(subject, -1), SETTLING_MS);
}

/** Keep a subject's buttons inert until `work` has ended, and the page has had a moment to show its result. */
export async function holdDuring(subject, work) {
  countHolds(subject, 1);
  try {
    return await work;
  } finally {
    holdBriefly(subject);
    countHolds(subject, -1);
  }
}

/** The subject is part of the key, so that after a redraw the focus never passes to the same button of another. */
function actionAttributes(label, action, subject) {
  function run() {
    const work = action();
    return work instanceof Promise ? holdDuring(subject, work) : work;
  }
  return { type: "button", onclick: () => attempt(run), "data-key": `${label} ${subject}`, "data-subject": subject, "aria-disabled": holds.has(subject) };
}

/** If `action` returns a promise, all buttons of the same subject are inert while it is under way. */
export function button(label, action, { kind, symbol, subject = label } = {}) {
  return h(kind ? `button.button.${kind}` : "button.button", actionAttributes(label, action, subject), symbol && icon(symbol), label);
}

export const iconButton = (symbol, label, action, subject = label) =>
  h("button.tool", { ...actionAttributes(label, action, subject), title: label, "aria-label": label }, icon(symbol));

/** Return the screen position of each visible request's buttons, by their subject. */
function requestPlaces() {
  const places = new Map();
  for (const control of document.querySelectorAll(".question [data-subject]")) {
    const { x, y, width } = control.getBoundingClientRect();
    if (width) places.set(control.dataset.subject, `${Math.round(x)} ${Math.round(y)}`);
  }
  return places;
}

const openDialogs = new Map(); // maps each dialog to the function that updates it

/** Draw the page. A request that appears or moves is inert for a moment, because a click that is on its way was meant
 * for what was there before. A dialog that has lost its purpose says so. */
export function redraw(draw) {
  const before = requestPlaces();
  draw();
  for (const [subject, place] of requestPlaces()) if (before.get(subject) !== place) holdBriefly(subject);
  for (const update of openDialogs.values()) update();
}

export const badge = (status) => h("span.badge", { "data-status": status }, statusName(status));
export const empty = (title, text) => h("div.empty", h("strong", title), h("p", text));
export const section = (title, ...children) => h("section.card", h("h2", title), children);
export const fileLink = (path, agent = false) =>
  h("a.chip", { href: link("files", { path, agent }), title: path, "data-key": path }, icon("file"), h("span", path.split("/").pop()));

export function avatar(name) {
  const hue = [...name].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 360, 7);
  return h("span.avatar", { style: { "--hue": hue }, "aria-hidden": true }, [...name][0].toUpperCase());
}

export function segments(label, choices, chosen, choose) {
  const one = ([value, text, symbol]) =>
    h("button", { type: "button", "aria-pressed": value === chosen, "data-key": text, onclick: () => choose(value) }, symbol && icon(symbol), text);
  return h("div.segments", { role: "group", "aria-label": label }, choices.map(one));
}

export function field(label, tag, attributes, ...children) {
  return h("label.field", h("span", label), h(tag, attributes, ...children));
}

/** A dialog that stays open, with what was typed, until `submit` has taken its values.
 * `whyObsolete` returns a sentence once what the dialog is about has gone. From then on it can only be cancelled. */
export function ask(title, fields, verb, submit, whyObsolete = () => "") {
  const { team } = state.route;
  const fault = h("p.fault", { role: "alert" });
  const cancel = h("button.button", { type: "button", onclick: () => dialog.close() }, t("cancel"));
  const confirm = h("button.button.primary", verb);
  const form = h("form", { onsubmit }, h("h2", title), fields, fault, h("div.actions", cancel, confirm));
  const dialog = h("dialog", { onclose, oncancel: (event) => busy && event.preventDefault(), "aria-label": title }, form);
  let [busy, refusal] = [false, ""];
  const obsolete = () => (state.route.team === team ? whyObsolete() : t("team_changed"));

  function update() {
    const reason = !busy && obsolete(); // not while it submits, since its own action may make it obsolete
    set(cancel, { "aria-disabled": busy });
    set(confirm, { "aria-disabled": busy || !!reason });
    paint(fault, [reason || refusal], () => reason || refusal);
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (busy || obsolete()) return;
    [busy, refusal] = [true, ""];
    update();
    try {
      await submit(Object.fromEntries(new FormData(form)));
      dialog.close();
    } catch (error) {
      [busy, refusal] = [false, explain(error)];
      if (dialog.open) update();
      else toast(refusal, true); // a browser closes any dialog at the second Escape
    }
  }

  function onclose() {
    openDialogs.delete(dialog);
    dialog.remove();
  }

  openDialogs.set(dialog, update);
  document.body.append(dialog);
  dialog.showModal();
}

const loading = new WeakMap();

/** When `inputs` have changed, fill the element with what `build` fetches. One fetch at a time; the latest wins.
 * If `build` returns nothing, the element stays as it is. */
export async function load(element, inputs, build) {
  if (!differs(element, inputs)) return;
  const busy = loading.has(element);
  loading.set(element, build);
  for (let built = null; !busy && loading.has(element); ) {
    const content = await (built = loading.get(element))().catch((error) => {
      if (!error.status) differs(element, null); // it is tried again once the connection is back
      return h("p.fault", explain(error));
    });
    if (content !== undefined) fill(element, content);
    if (built === loading.get(element)) loading.delete(element);
    else await new Promise((resolve) => setTimeout(resolve, 150));
  }
}

/** Show the first items of a long list, and a button for more. `counts` remembers how many are shown under `key`. */
export function some(counts, key, items, show, from = 0) {
  const to = counts.get(key) ?? 200;
  const more = button(t("show_more", items.length - to), () => {
    counts.set(key, to * 3);
    more.replaceWith(...some(counts, key, items, show, to));
  }, { kind: "quiet", subject: `list ${key}` });
  return [...items.slice(from, to).map(show), ...(items.length > to ? [more] : [])];
}

/** A <details> that stays as the user left it when its view is drawn again. */
export function fold(opened, key, byDefault, summary, ...children) {
  const ontoggle = (event) => opened.set(key, event.target.open);
  return h("details", { open: opened.get(key) ?? byDefault, ontoggle }, h("summary", { "data-key": key }, summary), children);
}
