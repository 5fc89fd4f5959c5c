// Words and figures in the reader's language. The words are in the catalog's page.toml, which the server sends as catalog.js.

import { CATALOG } from "./catalog.js";

export const language = localStorage.language ?? (navigator.language.startsWith("zh") ? "zh-CN" : "en");

/** Return the catalog's words for a key, with {0}, {1} and so on filled in. */
export function t(key, ...values) {
  return CATALOG[key][language === "zh-CN" ? "zh" : "en"].replace(/\{(\d)\}/g, (_, n) => values[n]);
}

/** Return the word for the status of a task, a round or a team. */
export const statusName = (status) => t(`status_${status}`);

const compact = new Intl.NumberFormat(language, { notation: "compact", maximumFractionDigits: 1 });
const moments = new Intl.DateTimeFormat(language, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });

export const count = (number) => compact.format(number);
export const moment = (at) => moments.format(at * 1000);
export const tokens = (usage) => (usage ? usage.input_tokens + usage.output_tokens : 0);
export const dollars = (amount) => `$${amount.toFixed(amount && amount < 0.01 ? 4 : 2)}`;
export const bytes = (size) => (size < 1e3 ? `${size} B` : size < 1e6 ? `${(size / 1e3).toFixed(1)} kB` : `${(size / 1e6).toFixed(1)} MB`);

export function duration(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  if (whole < 60) return t("duration_seconds", whole < 10 ? +Math.max(0, seconds).toFixed(1) : whole);
  if (whole < 3600) return t("duration_minutes", Math.floor(whole / 60)) + (whole % 60 ? ` ${t("duration_seconds", whole % 60)}` : "");
  const minutes = Math.floor(whole / 60) % 60;
  return t("duration_hours", Math.floor(whole / 3600)) + (minutes ? ` ${t("duration_minutes", minutes)}` : "");
}

/** Return a sender's name. "leader" and "user" are translated, and a member's name is not. */
export const who = (name) => (name === "leader" || name === "user" ? t(name) : name);
