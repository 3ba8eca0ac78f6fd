// Trades a link's code, or the token, for a session.

import { Refusal, get, logIn } from "./api.js";

const wanted = () => (location.hash.startsWith("#/") ? location.hash : "");

function enter() {
  if (location.pathname.endsWith("/login")) location.replace(`./${wanted()}`);
  else location.reload();
}

function complain(error) {
  const text = error instanceof Refusal ? error.message : "wakeful does not answer.";
  document.getElementById("fault").textContent = text;
}

function followLink() {
  const code = location.hash.slice(1);
  if (!code || wanted()) return;
  history.replaceState(null, "", location.pathname);
  // A used link still leads in, for the browser that used it.
  logIn(code).then(enter, (error) => get("rules").then(enter, () => complain(error)));
}

document.querySelector("form").onsubmit = (event) => {
  event.preventDefault();
  logIn(document.getElementById("token").value).then(enter, complain);
};
addEventListener("hashchange", followLink);
followLink();
