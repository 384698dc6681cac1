// What passed the gate, and the near misses that wait for a person.

import { candidates, naming, reason, score, verdict } from "./answer.js";
import { get, send } from "./api.js";
import { attempt, button, choices, h, poll, toast } from "./elements.js";
import { missing, picture } from "./pictures.js";

const REFRESH_MS = 2000;
const PAGE = 30;
const STATUS = {
  named: "Named", unknown: "Unknown", "near-miss": "Near miss", unreadable: "Unreadable",
  enrolled: "Enrolled",
};
const FILTERS = [[null, "All"], ...["named", "unknown", "unreadable"].map((key) => [key, STATUS[key]])];

function when(time) {
  const moment = new Date(time);
  const today = moment.toDateString() === new Date().toDateString();
  const style = { dateStyle: today ? undefined : "medium", timeStyle: "medium" };
  return h("time", { datetime: time }, today && "Today, ", moment.toLocaleString([], style));
}

const nameOf = (seen) => seen.identity ?? STATUS[seen.status];

function item(seen, section) {
  return h("li", h("a.card.item", { href: `#/${section}/${seen.number}` },
    seen.has_crop ? picture(`sightings/${seen.number}/crop`, "", ".thumb") : missing(),
    h("div",
      h("strong", nameOf(seen)),
      h("p.faint", when(seen.time), ` · ${seen.gate}`),
      seen.score > 0 && h(`span.status.${seen.status}`, `Score ${score(seen.score)}`),
      seen.status === "enrolled" && h("span.status.enrolled", STATUS.enrolled),
    ),
  ));
}

/** A list that keeps itself up to date, until the person asks for older ones. */
export async function sightingList(query, nothing, section = "sightings") {
  const list = h("ul.sightings"), empty = h("p.empty");
  let items = new Map(), next = null, live = true;
  const page = (before) => get("sightings", { ...query, before, limit: PAGE });
  const older = button("Show older", () =>
    attempt(area, async () => {
      live = false;
      const found = await page(next);
      list.append(...found.sightings.map((seen) => item(seen, section)));
      older.hidden = (next = found.next) === null;
    }),
  );
  const area = h("div.stack", list, empty, older);

  async function refresh() {
    const found = live && (await page());
    if (!live) return;
    // Unchanged items stay in place, and so keep their pictures and the focus.
    const keyed = found.sightings.map((seen) => [JSON.stringify(seen), seen]);
    const fresh = new Map(keyed.map(([key, seen]) => [key, items.get(key) ?? item(seen, section)]));
    for (const [key, element] of items) if (!fresh.has(key)) element.remove();
    [...fresh.values()].forEach((element, n) => {
      if (list.children[n] !== element) list.insertBefore(element, list.children[n] ?? null);
    });
    items = fresh;
    empty.textContent = items.size ? "" : nothing;
    older.hidden = (next = found.next) === null;
  }
  await refresh();
  poll(area, REFRESH_MS, refresh);
  return area;
}

export async function sightings(number) {
  if (number) return sighting(number, "sightings");
  const listed = (status) =>
    sightingList({ status }, status ? "None of these." : "Nothing yet. Objects appear here as “edge-reid watch” sees them pass.");
  const slot = h("div", await listed(null));
  const filter = (status) => attempt(view, async () => slot.replaceChildren(await listed(status)));
  const view = h("div.stack", h("h1", "Sightings"), choices("Show", FILTERS, null, filter), slot);
  return view;
}

export async function review(number) {
  if (number) return sighting(number, "review");
  return h("div.stack",
    h("h1", "Review"),
    h("p.faint", "Near misses: too like an enrolled object to be a stranger, but not enough to earn its name."),
    await sightingList({ status: "near-miss" }, "Nothing is waiting.", "review"),
  );
}

async function sighting(number, section) {
  const path = `sightings/${encodeURIComponent(number)}`;
  const seen = await get(path);
  const open = seen.identity === null;
  const heading = verdict(open ? "unknown" : "named", nameOf(seen), [when(seen.time), ` · ${seen.gate}`]);
  const view = h("div.stack", heading);

  async function settle(action, query) {
    const settled = await send("POST", `${path}/${action}`, query);
    toast(settled.identity === null ? "Left as unknown." : `Saved as ${settled.identity}.`);
    // The list, and never the next one: a second tap would land on an object not yet looked at.
    if (view.isConnected) location.replace(`#/${section}`);
  }
  const acting = (text, action, query, kind) =>
    button(text, () => attempt(view, () => settle(action, query)), kind);

  if (seen.has_crop) {
    const answer = await get(`${path}/explain`);
    const kind = (candidate) => (open && candidate.score > 0 ? ".primary" : "");
    const confirm = (candidate) =>
      candidate && candidate.id !== seen.id &&
      acting(`It is ${candidate.identity.slice(0, 40)}`, "assign", { id: candidate.id }, kind(candidate));
    view.append(candidates(answer, confirm), h("p.faint", `Against today's gallery: ${reason(answer)}`));
    if (open) view.append(naming("A new object? Name it", (identity, force) => settle("enroll", { identity, force })));
  } else {
    view.append(h("p.empty", "Its picture is not kept."));
  }
  if (seen.status === "near-miss") view.append(acting("Cannot tell: leave it unknown", "dismiss"));
  if (seen.status === "named") view.append(acting("Not this object: make it unknown", "dismiss"));
  if (seen.id) view.append(h("a.button", { href: `#/gallery/${seen.id}` }, "This object's history"));
  return view;
}
