// Talking to the server. The token leaves the address bar at once, and is kept for this origin alone.

import { language } from "./words.js";

const given = new URLSearchParams(location.search).get("token");
if (given) {
  localStorage.token = given;
  history.replaceState(null, "", location.pathname + location.hash);
}

/** Return the API address of one of a team's resources, as in url("ev", "files", "a/b.md", { version: 2 }). */
export function url(team, ...parts) {
  const query = Object.entries(typeof parts.at(-1) === "object" ? parts.pop() : {}).filter(([, value]) => value);
  const path = [team, ...parts].map(encodeURIComponent).join("/");
  return `/api/teams/${path}${query.length ? `?${new URLSearchParams(query)}` : ""}`;
}

export async function request(address, { method = "GET", body, signal } = {}) {
  const headers = { Authorization: `Bearer ${localStorage.token ?? ""}`, "Accept-Language": language };
  if (body && !(body instanceof Blob)) [headers["Content-Type"], body] = ["application/json", JSON.stringify(body)];
  const response = await fetch(address, { method, headers, body, signal });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(detail ?? response.statusText), { status: response.status });
}

export const call = async (method, address, body) => (await request(address, { method, body })).json();
export const get = (address) => call("GET", address);

/** Pass each event's data on, until the stream ends or has been silent for longer than the server ever is. */
export async function listen(address, stop, take) {
  const silence = new AbortController();
  const response = await request(address, { signal: AbortSignal.any([stop, silence.signal]) });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const timer = setTimeout(() => silence.abort(), 40_000);
    const { value, done } = await reader.read().finally(() => clearTimeout(timer));
    if (done) return;
    const events = (rest + value).split("\n\n");
    rest = events.pop();
    for (const event of events) if (event.startsWith("data: ")) take(JSON.parse(event.slice(6)));
  }
}

export async function download(address, name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await (await request(address)).blob());
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 10_000);
}

/** Return a picture as a data: address. That has no origin, so an SVG cannot run in ours, even in a tab of its own. */
export async function picture(address, type) {
  const blob = new Blob([await (await request(address)).blob()], { type });
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.readAsDataURL(blob);
  });
}
