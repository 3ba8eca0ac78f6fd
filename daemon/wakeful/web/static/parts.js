// What several pages are made of.

import { path } from "../login/api.js";
import { h } from "./dom.js";
import { act } from "./screen.js";
import { capital, dollars, exactly, relative } from "./words.js";

const ICONS = {
  home: "M4 11l8-7 8 7v8a1 1 0 0 1-1 1h-4v-6H9v6H5a1 1 0 0 1-1-1z",
  runs: "M9 6h11M9 12h11M9 18h11M4.5 6h.01M4.5 12h.01M4.5 18h.01",
  chat: "M6 5h12a2 2 0 0 1 2 2v8a2 2 0 0 1-2 2h-7l-4 3v-3H6a2 2 0 0 1-2-2V7a2 2 0 0 1 2-2z",
  triggers: "M13 3L5 13.5h6L10 21l9-11h-6.5z",
  learned: "M12 6c-2-1.5-5-2-8-1.5v14c3-.5 6 0 8 1.5 2-1.5 5-2 8-1.5v-14c-3-.5-6 0-8 1.5v14",
  cost: "M5 20v-7M12 20V5M19 20v-11",
};

export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: ICONS[name] }));

export const time = (at) => h("time", { datetime: at, title: exactly(at) }, relative(at));
export const state = (name, label = capital(name)) => h("span.state", { class: name }, label);
export const facts = (...items) => h("p.facts", items.filter(Boolean).map((item) => h("span", item)));
export const button = (label, work, kind) => h("button", { key: label, class: kind, onclick: act(work) }, label);
export const heading = (title, lede, ...actions) =>
  h("header.heading", h("div", h("h1", title), lede && h(".lede", lede)), h(".actions", actions));
export const section = (title, aside, ...body) =>
  h("section", { key: title }, h("header", h("h2", title), aside), body);
export const empty = (name, title, ...hint) =>
  h(".empty", icon(name), h("p", h("strong", title)), h("p.soft", hint));
export const figure = (label, value) => h("div", h("dt", label), h("dd", value));

export const searchBox = (value, placeholder, typed) =>
  h("input", { type: "search", value, maxlength: 200, placeholder, "aria-label": "Search", oninput: (event) => typed(event.target.value) });

export const runLink = (id, label = `run ${id}`) => h("a", { href: path`#/run/${id}` }, label);

/** The daemon's own words, in which `this` is a command. */
export const withCode = (text) =>
  text.split(/`(wakeful [^`\n]*)`/).map((piece, at) => (at % 2 ? h("code", piece) : piece));

/** A text's beginning, without the marks of Markdown. */
const gist = (text) => text.slice(0, 300).replace(/^\s*(#+|[-*>]) |\*\*|`/gm, "");

export function runList(runs) {
  const row = (run) =>
    h("li", { key: run.id },
      h("a.run", { href: path`#/run/${run.id}` },
        state(run.status),
        h("span.gist", gist(run.result || run.task || "…")),
        h("span.source", run.parent ? `↳ ${run.trigger}` : run.trigger),
        h("span.price", dollars(run.usd)),
        time(run.created_at)));
  return h("ul.list", runs.map(row));
}

const TAGS = /^(p|ul|ol|li|em|strong|s|code|pre|blockquote|hr|table|thead|tbody|tr|th|td)$/;

/** A model's Markdown, from the daemon's tree. A link says where it really leads. */
export function prose(node) {
  if (typeof node === "string") return node;
  const children = node.children.map(prose);
  if (node.tag === "a") {
    const url = URL.canParse(node.href) && new URL(node.href);
    if (!/^https?:$/.test(url.protocol) || url.origin === location.origin) return children;
    const link = { href: url.href, title: url.href, target: "_blank", rel: "noopener noreferrer" };
    return [h("a", link, children), h("span.soft", ` (${url.host})`)];
  }
  if (/^h\d$/.test(node.tag)) return h("p", h("strong", children));
  return TAGS.test(node.tag) ? h(node.tag, { start: node.start }, children) : children;
}

export const messageText = (message) =>
  message.prose
    ? h(".prose", prose(message.prose))
    : h("p.text", message.kind === "alert" ? withCode(message.text) : message.text);
