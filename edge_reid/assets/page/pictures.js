// Pictures from the service. An <img> cannot send the token, so they are fetched.

import { request } from "./api.js";
import { h } from "./elements.js";

const SAMPLE = 32; // pixels a side, from which a picture's brightness is judged
const BRIGHT = 220; // the level that its brightest parts are raised to

const nearby = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach(({ target }) => load(target)),
  { rootMargin: "400px" },
);

async function load(image) {
  nearby.unobserve(image);
  try {
    image.src = URL.createObjectURL(await (await request("GET", image.dataset.path)).blob());
    await image.decode();
  } catch {
    image.replaceWith(missing());
  }
  URL.revokeObjectURL(image.src);
}

/** Gate photos are too dark to judge by eye. */
export function brighten(element) {
  const pen = h("canvas", { width: SAMPLE, height: SAMPLE }).getContext("2d");
  pen.drawImage(element, 0, 0, SAMPLE, SAMPLE);
  const levels = pen.getImageData(0, 0, SAMPLE, SAMPLE).data.filter((_, n) => n % 4 < 3).sort();
  const top = Math.max(levels[Math.floor(0.99 * levels.length)], 1);
  if (top < BRIGHT) element.style.filter = `brightness(${BRIGHT / top})`;
}

const onload = (event) => brighten(event.target);

export const missing = () => h("div.thumb.faint", "No picture");

export const inline = (base64, alt) =>
  h("img", { alt, onload, src: `data:image/jpeg;base64,${base64}` });

/** It is fetched when it comes near the screen. */
export function picture(path, alt, kind = "") {
  const image = h(`img${kind}`, { alt, onload, "data-path": `api/${path}` });
  nearby.observe(image);
  return image;
}
