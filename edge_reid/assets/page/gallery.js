// Browse and search the gallery, and one object's photos and history.

import { get, send } from "./api.js";
import { ask, attempt, button, count, h, nameField, toast } from "./elements.js";
import { missing, picture } from "./pictures.js";
import { sightingList } from "./sightings.js";

const PAGE = 48;
const TYPING_MS = 150; // a pause this long starts the search

let search = ""; // kept, for coming back from an object

function tile({ id, identity, photos, cover }) {
  return h("li", h("a.card.item", { href: `#/gallery/${id}` },
    cover ? picture(`photos/${cover}`, "", ".thumb") : missing(),
    h("strong", identity),
    h("span.faint", count(photos, "photo")),
  ));
}

export async function gallery(id) {
  if (id) return object(`identities/${encodeURIComponent(id)}`);
  const tiles = h("ul.tiles"), empty = h("p.empty", { role: "status" });
  let next = null, timer;

  async function load(after = null) {
    const asked = search;
    const found = await get("identities", { search, after, limit: PAGE });
    if (asked !== search) return;
    if (after === null) tiles.replaceChildren();
    tiles.append(...found.identities.map(tile));
    const nothing = search ? `No name holds “${search}”.` : "The gallery is empty. Identify a photo, then name it.";
    empty.textContent = tiles.children.length ? "" : nothing;
    more.hidden = (next = found.next) === null;
  }

  const more = button("Show more", () => attempt(view, () => load(next)));
  const field = nameField({ type: "search", "aria-label": "Search names", placeholder: "Search names", value: search });
  field.required = false;
  field.addEventListener("input", () => {
    search = field.value;
    more.hidden = true;
    clearTimeout(timer);
    timer = setTimeout(() => attempt(view, load), TYPING_MS);
  });
  const reference = h("p.faint", h("a", { href: "#/api" }, "The HTTP API"));
  const view = h("div.stack", h("h1", "Gallery"), field, tiles, empty, more, reference);
  await load();
  return view;
}

async function object(path) {
  let { id, identity, photo_ids: photos } = await get(path);
  const title = h("h1", identity);

  function rename() {
    const field = nameField({ "aria-label": "New name", value: identity });
    ask("Rename", field, "Rename", async () => {
      ({ identity } = await send("PATCH", path, { identity: field.value }));
      title.textContent = identity;
    });
    field.select();
  }

  function remove() {
    const text = `This erases ${identity}, its ${count(photos.length, "photo")} and its sightings. It cannot be undone.`;
    const erase = async () => {
      await send("DELETE", path);
      toast(`Removed ${identity}.`);
      location.replace("#/gallery");
    };
    ask("Remove this object?", h("p", text), "Remove", erase, ".danger");
  }

  return h("div.stack",
    title,
    h("p.faint", `${count(photos.length, "photo")} · id ${id.slice(0, 8)}`),
    h("div.photos", photos.map((photo, n) => picture(`photos/${photo}`, `Enrolled photo ${n + 1}`))),
    h("div.row", button("Rename", rename), button("Remove", remove, ".danger")),
    h("h2", "History"),
    await sightingList({ id }, "It has not been seen at a gate yet."),
  );
}
