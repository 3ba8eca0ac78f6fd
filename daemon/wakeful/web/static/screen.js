// Keeps the page that is shown up to date, and carries out what its buttons do.
// A page is { title, load(), view(data) }, and perhaps shown(data), which follows each drawing.

import { Refusal, get } from "../login/api.js";
import { draw, h } from "./dom.js";

const WAIT_S = 15; // some things change unannounced, such as a file of memory
const CALM_MS = 400; // between two refreshes, however busy the daemon is
const main = document.querySelector("main");
let page, data, fault, frame, opening;
let asked = 0;
let answered = 0;
let toastTimer;

export function show(next) {
  [page, data, fault] = [next, undefined, undefined];
  main.replaceChildren();
  answered = asked;
  opening = refresh();
}

export async function refresh() {
  const turn = ++asked;
  try {
    const [loaded, questions] = await Promise.all([page.load(), get("questions")]);
    if (turn <= answered) return;
    [data, fault] = [loaded, undefined];
    frame(page.title, questions.length);
    setOnline(true);
  } catch (error) {
    if (turn <= answered) return;
    fault = error instanceof Refusal ? error.message : undefined;
    notice(error);
  }
  answered = turn;
  redraw();
}

export function redraw() {
  if (fault) return draw(main, [h("h1", page.title), h("p.callout.bad", fault)]);
  if (data === undefined) return;
  draw(main, page.view(data));
  page.shown?.(data);
}

/** Refreshes the page after each change. A hidden tab holds none of the browser's few connections. */
export async function follow(drawFrame) {
  frame = drawFrame;
  let after = 0;
  while (true) {
    const hiding = new AbortController();
    const flipped = new Promise((resolve) => (document.onvisibilitychange = resolve));
    flipped.then(() => hiding.abort());
    if (document.hidden) await Promise.race([flipped, pause(WAIT_S * 2000)]);
    try {
      const wait = document.hidden ? 0 : WAIT_S;
      after = (await get("changes", { after, wait }, document.hidden ? null : hiding.signal)).version;
      await opening;
      await refresh();
    } catch (error) {
      after = 0;
      if (error.name !== "AbortError") await pause(1000, notice(error));
    }
    await pause(CALM_MS);
  }
}

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const setOnline = (isOnline) => (document.getElementById("offline").hidden = isOnline);

function notice(error) {
  if (error.status === 401) location.replace(`login${location.hash}`);
  setOnline(error instanceof Refusal);
}

function toast(text, isBad) {
  const node = document.getElementById("toast");
  [node.textContent, node.className] = [text, isBad ? "bad" : ""];
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (node.textContent = ""), isBad ? 8000 : 3500);
}

/** A handler that does `work` once at a time, and shows the words that it returns or its error. */
export const act = (work) => async (event) => {
  const control = event.currentTarget;
  event.preventDefault();
  // The second click of two would land on whatever has moved under the pointer.
  if (control.ariaBusy || event.detail > 1) return;
  control.ariaBusy = "true";
  try {
    const done = await work(control);
    if (typeof done === "string") toast(done);
  } catch (error) {
    toast(error instanceof Refusal ? error.message : "wakeful does not answer.", true);
  }
  await refresh();
  control.ariaBusy = null;
};
