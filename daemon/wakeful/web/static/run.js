// One run, as a timeline. Only what is new is fetched and drawn, so a long run stays quick.

import { get, path, post } from "../login/api.js";
import { h } from "./dom.js";
import { button, facts, figure, heading, prose, runLink, runList, section, state, withCode } from "./parts.js";
import { questionCards } from "./questions.js";
import { redraw } from "./screen.js";
import { dollars, minute, number, percent, second, span, sum } from "./words.js";

const LIVE = ["queued", "running", "waiting"];
const GROUP = 40; // the browser lays out only the groups that are on the screen

export default function (id) {
  const moments = new Map();
  const items = new WeakMap();
  let isOpen = false;
  let after = 0;
  let taint;

  function keep(moment) {
    if (moment.tainted) taint ??= moment.n;
    if (!moment.head && moment.n !== taint) return;
    moments.set(moment.n, moment);
  }

  async function showWhole(n) {
    (await get(path`runs/${id}/timeline`, { whole: n })).moments.forEach(keep);
  }

  function timeline() {
    const itemOf = (moment) => items.get(moment) ?? items.set(moment, item(moment, moment.n === taint, showWhole)).get(moment);
    const all = [...moments.values()].slice(0, isOpen ? Infinity : GROUP).map(itemOf);
    const group = (_, at) => h(".group", { key: at }, all.slice(at * GROUP, (at + 1) * GROUP));
    return h(".timeline", { role: "list" }, Array.from({ length: Math.ceil(all.length / GROUP) }, group));
  }

  return {
    title: `Run ${id}`,
    async load() {
      const run = await get(path`runs/${id}/timeline`, { after });
      run.moments.filter((moment) => moment.n > after).forEach(keep);
      after = Math.max(after, run.last);
      return run;
    },
    view: (run) => [
      head(run),
      h(".stack", questionCards(run.questions), run.trouble && h("p.callout.bad.text", withCode(run.trouble))),
      totals(run, [...moments.values()]),
      run.children.length > 0 && section("Children", null, runList(run.children)),
      section("Timeline", null, timeline()),
    ],
    shown() {
      if (isOpen) return;
      isOpen = true; // the first group is painted before the others are built
      if (moments.size > GROUP) requestAnimationFrame(() => setTimeout(redraw));
    },
  };
}

function head(run) {
  const steer = (verb) => () => post(path`runs/${run.id}/${verb}`);
  return heading(
    ["Run ", h("span.id", run.id)],
    facts(
      state(run.status, run.standing),
      h("a", { href: path`#/runs?trigger=${run.trigger}` }, run.trigger),
      `agent ${run.agent}`,
      minute(run.created_at),
      run.parent && runLink(run.parent, `part of run ${run.parent}`),
    ),
    LIVE.includes(run.status) && button("Stop", steer("stop")),
    ["failed", "stopped"].includes(run.status) && !run.parent && button("Retry", steer("retry"), "primary"),
  );
}

function totals(run, moments) {
  const [taken, cached, given] = [0, 1, 2].map((at) => sum(moments.map((each) => each.tokens?.[at] ?? 0)));
  const end = LIVE.includes(run.status) ? Date.now() : new Date(run.updated_at);
  return h("dl.card.figures",
    figure("Cost", dollars(run.usd)),
    figure("Time", span(Math.max(0, end - new Date(run.created_at)) / 1000)),
    figure("Model calls", number(run.model_calls)),
    figure("Tokens in", number(taken)),
    figure("From cache", taken ? percent(cached / taken) : "–"),
    figure("Tokens out", number(given)));
}

function tone({ type, source, outcome = "ok", status }) {
  if (type === "faulted" || status === "failed" || ["error", "unknown", "denied"].includes(outcome)) return "failed";
  if (type === "asked" || type === "postponed" || outcome !== "ok") return "waiting";
  if (type === "answered" || source === "owner") return "running";
  return status ?? "";
}

const showDate = ({ target }) => (target.title = minute(target.dateTime));

function item(moment, taints, showWhole) {
  const isData = ["returned", "landed"].includes(moment.type);
  const part = ([label, text]) => (label ? [h("p.label", label.replace(/:$/, "")), h("pre", text)] : h("p.text", text));
  const took = isData && moment.seconds >= 0.05 && span(moment.seconds);
  return h(".moment", { key: moment.n, role: "listitem", class: tone(moment) },
    h("time", { datetime: moment.at, onpointerenter: showDate }, second(moment.at)),
    h(".what",
      h(".head",
        h("strong", moment.child ? runLink(moment.child, moment.head) : moment.head || "Its conversation came along"),
        (took || moment.facts.length > 0) && facts(took, ...moment.facts)),
      moment.prose ? h(".prose", prose(moment.prose)) : moment.text && h(isData ? "pre" : "p.text", moment.text),
      moment.parts.map(part),
      moment.is_short && button("Show all of it", () => showWhole(moment.n), "quiet"),
      taints && h("p.taint", moment.tainted)));
}
