// Take, choose, drop or paste a photo, and see what it is.

import { candidates, insisting, naming, reason, verdict } from "./answer.js";
import { get, Refusal, send } from "./api.js";
import { chooseBox, cropped, WHOLE } from "./crop.js";
import { attempt, button, h, problem, toast } from "./elements.js";

const stage = h("div.stack");
let latest = null; // the photo asked about last: a slow answer to an earlier one is dropped

function picker(attributes) {
  const input = h("input", { type: "file", accept: "image/*", hidden: "", ...attributes });
  input.addEventListener("change", () => {
    if (input.files.length) examine(input.files[0]);
    input.value = ""; // so that the same file can be chosen again
  });
  return input;
}

const camera = picker({ id: "camera", capture: "environment" }), files = picker({ id: "files" });
// Built once, so that the answer is still there after a look at another view.
const view = h("div.stack.identify", stage, camera, files, h("div.row.shutter",
  button("Take a photo", () => camera.click(), ".primary.touch-only"),
  button("Choose", () => files.click(), ".touch-only"),
  button("Choose a photo", () => files.click(), ".primary.mouse-only"),
));
stage.append(h("div.card.stack.drop",
  h("img", { src: "page/icon.svg", alt: "" }),
  h("h1", "Which object is this?"),
  h("p", "Get close, so that its face fills the picture."),
  h("p.faint.mouse-only", "You can also drop a photo here, or paste one."),
));

export const identify = () => view;

function show(...parts) {
  stage.replaceChildren(h("div.stack", ...parts));
  if (!stage.isConnected) return;
  scrollTo(0, 0);
  stage.querySelector("h1").focus({ preventScroll: true }); // a screen reader then says the answer
}

export async function examine(file, box = WHOLE) {
  const photo = (latest = { file, box });
  show(verdict("busy", "Matching…", "One moment."));
  try {
    photo.bytes = await cropped(file, box);
    await checkSize(photo.bytes);
    const answer = await send("POST", "explain", {}, photo.bytes);
    if (latest === photo) showAnswer(photo, answer);
  } catch (error) {
    if (latest !== photo) return;
    const again = error.status !== 422 && button("Try again", () => examine(file, box));
    show(h("h1", { tabindex: -1 }, "No answer"), problem(error), again);
  }
}

/** A browser may report a refusal in mid-upload as a lost connection, so ask first. */
async function checkSize({ size }) {
  if (size < 2e6) return;
  const limit = (await get("gallery")).max_upload_bytes;
  if (size > limit) throw new Refusal(422, `the photo is over the limit of ${limit / 1e6} MB`);
}

function showAnswer(photo, answer) {
  const known = answer.identity !== null;
  const acting = (text, job) => button(text, () => attempt(evidence, job));
  const crop = async () => {
    const box = await chooseBox(photo.file, photo.box);
    if (box) examine(photo.file, box);
  };
  const add = ({ id }) =>
    insisting(async (force) => {
      const { added, identity } = await send("POST", `identities/${id}/photos`, { force }, photo.bytes);
      toast(added ? `Added the photo to ${identity}.` : "This photo is enrolled already.");
    });
  const evidence = candidates(answer, (candidate) => [
    acting("Crop", crop),
    candidate && acting(known ? "Add photo" : "Same object: add photo", () => add(candidate)),
    candidate && h("a.button", { href: `#/gallery/${candidate.id}` }, "History"),
  ]);
  if (known) return show(verdict("named", answer.identity, reason(answer)), evidence);

  const enroll = async (identity, force) => {
    const enrolled = await send("POST", "enroll", { identity, force }, photo.bytes);
    if (latest !== photo) return toast(`Enrolled ${enrolled.identity}.`);
    show(
      verdict("named", enrolled.identity, "Enrolled. It will be recognised from now on."),
      h("a.button", { href: `#/gallery/${enrolled.id}` }, "See it in the gallery"),
    );
  };
  const advice = h("p.faint", "If its face does not fill the picture, crop it first.");
  show(verdict("unknown", "Unknown", reason(answer)), naming("A new object? Name it", enroll), evidence, advice);
}
