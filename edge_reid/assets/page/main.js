// The page's frame: which view is shown, the counts round it, and the token.

import { get, hasToken, setToken } from "./api.js";
import { button, count, form, h, poll, problem } from "./elements.js";
import { gallery } from "./gallery.js";
import { examine, identify } from "./identify.js";
import { reference } from "./reference.js";
import { review, sightings } from "./sightings.js";

const VIEWS = new Map(Object.entries({ identify, review, sightings, gallery, api: reference }));
const REFRESH_MS = 5000;
const MOST_COUNTED = 99;

const main = document.querySelector("main");
const [summary, waiting, offline] = ["summary", "waiting", "offline"].map((id) => document.getElementById(id));
let turn = 0; // of the view asked for last: a slow earlier one is dropped
let locked = false;

async function route() {
  // A link may carry the token after its #, which a browser sends to no server.
  if (location.hash.startsWith("#token=")) {
    setToken(decodeURIComponent(location.hash.slice("#token=".length)));
    history.replaceState(null, "", "#/identify");
    locked = false;
    refresh();
  }
  const [, asked, argument] = location.hash.split("/");
  const name = VIEWS.has(asked) ? asked : "identify";
  if (locked && name !== "api") return askForToken();
  const mine = ++turn;
  for (const link of document.querySelectorAll("nav a")) {
    if (link.hash === `#/${name}`) link.setAttribute("aria-current", "page");
    else link.removeAttribute("aria-current");
  }
  document.querySelector("dialog")?.close();
  main.inert = true; // what is about to go takes no more taps
  let view;
  try {
    view = await VIEWS.get(name)(argument);
  } catch (error) {
    view = h("div.stack", h("h1", "Cannot show this"), problem(error), button("Try again", route));
  }
  if (mine === turn) present(view);
}

function present(view) {
  main.inert = false;
  main.replaceChildren(view);
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  document.title = `${view.querySelector("h1").textContent} · edge-reid`;
}

function askForToken() {
  turn++;
  const field = h("input", { id: "token", type: "password", required: "", autocomplete: "current-password" });
  const unlock = async () => {
    if (!/^[!-~]+$/.test(field.value.trim())) throw new Error("the token is wrong");
    setToken(field.value.trim());
    await get("gallery");
    locked = false;
    refresh();
    route();
  };
  present(h("div.card", form(unlock,
    h("h1", "This gate is locked"),
    h("p.faint", hasToken() ? "Its token has changed." : "Ask whoever set it up for the token. This browser will remember it."),
    h("label", { for: field.id }, "Token"),
    h("div.row", field, h("button.primary", "Unlock")),
  )));
}

async function refresh() {
  if (locked) return;
  try {
    const [held, { sightings: open, next }] = await Promise.all([
      get("gallery"),
      get("sightings", { status: "near-miss", limit: MOST_COUNTED }),
    ]);
    summary.textContent = `${held.gallery} · ${count(held.identities, "object")}`;
    waiting.textContent = `${open.length}${next ? "+" : ""}`;
    waiting.hidden = !open.length;
    offline.hidden = true;
  } catch (error) {
    offline.hidden = error.status !== 0;
  }
}

function receive(event, { files }) {
  document.body.classList.remove("dragging");
  if (!files.length) return;
  event.preventDefault();
  if (locked) return;
  location.hash = "#/identify";
  examine(files[0]);
}

addEventListener("hashchange", route);
addEventListener("sent", refresh);
addEventListener("locked", () => {
  if (locked) return;
  locked = true;
  route();
});
addEventListener("paste", (event) => receive(event, event.clipboardData));
addEventListener("drop", (event) => receive(event, event.dataTransfer));
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("dragleave", () => document.body.classList.remove("dragging"));

route();
refresh();
poll(main, REFRESH_MS, refresh);
