// Numbers and times, as a person reads them.

export const dollars = (usd) => `$${usd.toFixed(usd > 0 && usd < 0.1 ? 4 : 2)}`;
export const number = (n) => n.toLocaleString("en");
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(share * 100)}%`;
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const sum = (numbers) => numbers.reduce((total, n) => total + n, 0);

const format = (options) => {
  const form = new Intl.DateTimeFormat(undefined, options);
  return (at) => form.format(new Date(at));
};
const MINUTE = { hour: "2-digit", minute: "2-digit" };
export const second = format({ ...MINUTE, second: "2-digit", hourCycle: "h23" });
export const minute = format({ weekday: "short", day: "numeric", month: "short", ...MINUTE });
export const exactly = format({ dateStyle: "medium", timeStyle: "medium" });
export const day = format({ day: "numeric", month: "short", timeZone: "UTC" });
const date = format({ dateStyle: "medium" });

export function span(seconds) {
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 60) return `${Math.round(seconds)} s`;
  if (seconds < 3600) return `${Math.round(seconds / 60)} min`;
  return seconds < 86400 ? `${Math.round(seconds / 3600)} h` : count(Math.round(seconds / 86400), "day");
}

export function relative(at) {
  const seconds = (Date.now() - new Date(at)) / 1000;
  if (Math.abs(seconds) > 7 * 86400) return date(at);
  if (Math.abs(seconds) < 60) return seconds > -5 ? "just now" : "in a moment";
  return seconds > 0 ? `${span(seconds)} ago` : `in ${span(-seconds)}`;
}
