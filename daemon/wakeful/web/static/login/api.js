// Calls the daemon. Addresses are relative, so that a proxy may put it under any path.

const KEY = `wakeful key ${new URL(".", location.href).pathname}`;

export class Refusal extends Error {
  constructor(status, text) {
    super(text[0].toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : "."));
    this.status = status;
  }
}

export async function request(method, path, body, signal) {
  const headers = { "X-Wakeful-Key": localStorage.getItem(KEY) ?? "" };
  if (body) headers["Content-Type"] = "application/json";
  const response = await fetch(path, { method, headers, signal, body: JSON.stringify(body) });
  const answer = await response.json(); // a proxy's error page fails here, as an outage should
  if (!response.ok) throw new Refusal(response.status, answer.error);
  return answer;
}

export async function logIn(code) {
  localStorage.setItem(KEY, (await request("POST", "login", { code })).key);
}

export async function logOut() {
  await request("POST", "api/logout");
  localStorage.removeItem(KEY);
  location.replace("login");
}

/** A tag for templates, by which each value stays one segment of a path. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));
export const get = (where, query = {}, signal = undefined) =>
  request("GET", `api/${where}?${new URLSearchParams(query)}`, undefined, signal);
export const post = (where, body) => request("POST", `api/${where}`, body);
export const remove = (where) => request("DELETE", `api/${where}`);
