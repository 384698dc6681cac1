// An answer: the verdict, the evidence, and the ways in which a person can name the object.

import { get } from "./api.js";
import { ask, button, choices, form, h, nameField } from "./elements.js";
import { comparison } from "./evidence.js";

export const score = (value) => value.toFixed(2);

export function verdict(kind, title, detail) {
  return h(`div.verdict.${kind}`, h("h1", { tabindex: -1 }, title), h("p", detail));
}

export function reason({ identity, candidates, threshold, score: best }) {
  if (!candidates.length) return "The gallery is empty.";
  const figures = `${score(best)}, needs ${score(threshold)}`;
  if (identity !== null) return `Score ${figures}.`;
  if (best >= threshold) return "Two enrolled objects fit about equally.";
  return best > 0 ? `The closest scores ${figures}.` : "No enrolled object fits.";
}

/** `actions(candidate)` gives the buttons to show under each candidate. */
export function candidates(answer, actions) {
  const all = answer.candidates.map((each, index) => ({ ...each, id: answer.evidence[index].id, index }));
  const section = h("section.card.stack", { "aria-label": "Evidence" }), shown = h("div.stack");
  const show = (candidate) =>
    shown.replaceChildren(comparison(answer, candidate?.index), h("div.row", actions(candidate)));

  function offer(offered) {
    const options = offered.map((each) => [each, `${each.identity.slice(0, 24)} · ${score(each.score)}`]);
    section.replaceChildren(shown);
    if (offered.length > 1) section.prepend(choices("Candidates", options, offered[0], show));
    show(offered[0]);
  }
  const liked = all.filter((candidate) => candidate.score > 0);
  offer(liked);
  // A damaged face scores nothing, and a person may still know it.
  if (all.length && !liked.length) shown.lastChild.append(button("Show the nearest", () => offer(all)));
  return section;
}

/** Call `enroll(force)`, and if the gallery objects, let the person overrule it. */
export async function insisting(enroll) {
  try {
    await enroll(false);
  } catch (error) {
    const [objection, cure] = error.message.split(/;(?=[^;]*$)/);
    if (error.status !== 409 || !cure?.includes("force=true")) throw error;
    const text = h("p", `The gallery objects: ${objection}.`);
    await ask("Enrol it anyway?", text, "Enrol anyway", () => enroll(true), ".danger");
  }
}

/** `enroll(name, force)` does the enrolling. */
export function naming(label, enroll) {
  const field = nameField({ id: "name", placeholder: "Such as block-17", enterkeyhint: "done" });
  const known = h("datalist", { id: "names" });
  field.setAttribute("list", known.id);
  field.addEventListener("input", async () => {
    const search = field.value;
    const found = await get("identities", { search, limit: 5 }).catch(() => null);
    if (!found || field.value !== search) return;
    known.replaceChildren(...found.identities.map((each) => h("option", { value: each.identity })));
  });
  const element = form(
    () => insisting((force) => enroll(field.value, force)),
    h("label", { for: field.id }, label),
    h("div.row", field, h("button.primary", "Enrol")),
    known,
  );
  element.classList.add("card");
  return element;
}
