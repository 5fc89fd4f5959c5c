// Words and figures in the reader's language. The English text is the key.

import { CHINESE } from "./chinese.js";

export const language = localStorage.language ?? (navigator.language.startsWith("zh") ? "zh-CN" : "en");

export function t(text, ...values) {
  return ((language === "zh-CN" && CHINESE[text]) || text).replace(/\{(\d)\}/g, (_, n) => values[n]);
}

const compact = new Intl.NumberFormat(language, { notation: "compact", maximumFractionDigits: 1 });
const moments = new Intl.DateTimeFormat(language, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });

export const count = (number) => compact.format(number);
export const moment = (at) => moments.format(at * 1000);
export const tokens = (usage) => (usage ? usage.input_tokens + usage.output_tokens : 0);
export const dollars = (amount) => `$${amount.toFixed(amount && amount < 0.01 ? 4 : 2)}`;
export const bytes = (size) => (size < 1e3 ? `${size} B` : size < 1e6 ? `${(size / 1e3).toFixed(1)} kB` : `${(size / 1e6).toFixed(1)} MB`);

export function duration(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  if (whole < 60) return t("{0} s", whole < 10 ? +Math.max(0, seconds).toFixed(1) : whole);
  if (whole < 3600) return t("{0} min", Math.floor(whole / 60)) + (whole % 60 ? ` ${t("{0} s", whole % 60)}` : "");
  const minutes = Math.floor(whole / 60) % 60;
  return t("{0} h", Math.floor(whole / 3600)) + (minutes ? ` ${t("{0} min", minutes)}` : "");
}

/** The two names that are the product's own, not a member's. */
export const who = (name) => (name === "leader" || name === "user" ? t(name) : name);
