// Building elements. A string always becomes a text node; only `rendered` takes HTML, and only the server's.

const SVG = new Set(["svg", "path"]);
const policy = window.trustedTypes?.createPolicy("rendered", { createHTML: (html) => html });

/** Build an element, as in h("button.primary", { onclick }, "Send"). The attributes may be left out, and children may be nested or false. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) set(element, children.shift());
  element.append(...flat(children));
  return element;
}

export function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (name === "style") for (const [key, to] of Object.entries(value)) element.style.setProperty(key, to);
    else if (value == null || (value === false && !name.startsWith("aria-"))) element.removeAttribute(name);
    else if (element.getAttribute(name) !== String(value)) element.setAttribute(name, value);
  }
  return element;
}

const flat = (children) => children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");

/** Replace the children. The keyboard's focus stays on the element with the same `data-key`. */
export function fill(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  element.replaceChildren(...flat(children));
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

const painted = new WeakMap();

/** Return whether an element's inputs have changed since the last call for that element. */
export function differs(element, inputs) {
  const key = JSON.stringify(inputs);
  return painted.get(element) !== key && !!painted.set(element, key);
}

export function paint(element, inputs, build) {
  if (differs(element, inputs)) fill(element, build());
}

export function rendered(html) {
  const element = h("div.rendered");
  element.innerHTML = policy ? policy.createHTML(html) : html;
  for (const link of element.querySelectorAll("a[href]")) {
    const target = link.getAttribute("href");
    if (!target.startsWith("#")) link.target = "_blank";
    else {
      link.onclick = (event) => {
        event.preventDefault(); // the address's fragment is the page's route
        const found = element.querySelector(`[id="${CSS.escape(target.slice(1))}"]`);
        found?.querySelector("details")?.setAttribute("open", "");
        found?.scrollIntoView({ block: "center" });
      };
    }
  }
  return element;
}

const ICONS = {
  plus: "M12 5v14M5 12h14",
  menu: "M4 7h16M4 12h16M4 17h16",
  close: "M6 6l12 12M18 6L6 18",
  send: "M12 19V5M6 11l6-6 6 6",
  attach: "M19 11l-7.5 7.5a4.5 4.5 0 0 1-6.4-6.4L13 4.3a3 3 0 0 1 4.3 4.3l-7.8 7.8a1.5 1.5 0 0 1-2.1-2.1L14.5 7",
  file: "M14 3H7a2 2 0 0 0-2 2v14a2 2 0 0 0 2 2h10a2 2 0 0 0 2-2V8zM14 3v5h5",
  folder: "M3 7a2 2 0 0 1 2-2h4l2 2h8a2 2 0 0 1 2 2v8a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2z",
  lock: "M6 11h12v9H6zM8 11V8a4 4 0 0 1 8 0v3",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  theme: "M20 14A8 8 0 1 1 10 4a7 7 0 0 0 10 10z",
  stop: "M6 6h12v12H6z",
  play: "M8 5l11 7-11 7z",
  redo: "M4 12a8 8 0 1 0 3-6.2M4 4v5h5",
  arrow: "M5 12h14M13 6l6 6-6 6",
  back: "M15 6l-6 6 6 6",
  agent: "M12 12a4 4 0 1 0 0-8 4 4 0 0 0 0 8zM5 20a7 6 0 0 1 14 0",
  team: "M9 3h6v5H9zM3 16h6v5H3zM15 16h6v5h-6zM12 8v4M6 16v-4h12v4",
  swarm: "M4 8h15l-4-4M20 16H5l4 4",
};

export const icon = (name) => h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": true }, h("path", { d: ICONS[name] }));
