// The small parts that several views are made of.

import { differs, fill, h, icon } from "./dom.js";
import { link } from "./state.js";
import { t } from "./words.js";

export const toasts = h("div.toasts", { role: "status" });

export function toast(text, failed = false) {
  const note = h("div.toast", { "data-failed": failed }, text);
  toasts.append(note);
  setTimeout(() => note.remove(), failed ? 8000 : 3000);
}

/** Do what the user asked for, and say why if it cannot be done. Returns whether it was. */
export async function attempt(action) {
  try {
    await action();
    return true;
  } catch (error) {
    toast(error.status ? error.message : t("The server cannot be reached."), true);
    return false;
  }
}

export function button(label, action, kind = "", symbol = "") {
  const onclick = () => attempt(action);
  return h(`button.button${kind && `.${kind}`}`, { type: "button", onclick, "data-key": label }, symbol && icon(symbol), label);
}

export const iconButton = (symbol, label, onclick) =>
  h("button.tool", { type: "button", onclick, title: label, "aria-label": label, "data-key": symbol }, icon(symbol));

export const badge = (status) => h("span.badge", { "data-status": status }, t(status));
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

/** A dialog that stays open, with what was typed, until `submit` has taken its values. */
export function ask(title, fields, verb, submit) {
  const fault = h("p.fault", { role: "alert" });
  const onsubmit = async (event) => {
    event.preventDefault();
    try {
      await submit(Object.fromEntries(new FormData(event.target)));
      dialog.close();
    } catch (error) {
      fill(fault, error.status ? error.message : t("The server cannot be reached."));
    }
  };
  const buttons = h("div.actions", button(t("Cancel"), () => dialog.close()), h("button.button.primary", verb));
  const form = h("form", { onsubmit }, h("h2", title), fields, fault, buttons);
  const dialog = h("dialog", { onclose: () => dialog.remove(), "aria-label": title }, form);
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
      return h("p.fault", error.status ? error.message : t("The server cannot be reached."));
    });
    if (content !== undefined) fill(element, content);
    if (built === loading.get(element)) loading.delete(element);
    else await new Promise((resolve) => setTimeout(resolve, 150));
  }
}

/** The first items of a long list, and a button for the next. `counts` remembers how many are shown under `key`. */
export function some(counts, key, items, show, from = 0) {
  const to = counts.get(key) ?? 200;
  const more = button(t("Show more ({0})", items.length - to), () => {
    counts.set(key, to * 3);
    more.replaceWith(...some(counts, key, items, show, to));
  }, "quiet");
  return [...items.slice(from, to).map(show), ...(items.length > to ? [more] : [])];
}

/** A <details> that stays as the user left it when its view is drawn again. */
export function fold(opened, key, byDefault, summary, ...children) {
  const ontoggle = (event) => opened.set(key, event.target.open);
  return h("details", { open: opened.get(key) ?? byDefault, ontoggle }, h("summary", { "data-key": key }, summary), children);
}
