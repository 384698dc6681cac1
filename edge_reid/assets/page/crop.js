// A phone's photo is cut down to the object's face here, so that little has to be uploaded.

import { ask, h } from "./elements.js";
import { brighten } from "./pictures.js";

const PIXELS = 1_600_000; // a few times what is matched, so the service's own filter has the last word
const QUALITY = 0.95; // fine texture is what tells objects apart
const AS_IT_IS = 1_000_000; // bytes: a file this small is sent untouched
const LEAST = 0.05, STEP = 0.01; // of the photo: the smallest box, and one press of an arrow key
const CORNERS = [["left", "top"], ["right", "top"], ["left", "bottom"], ["right", "bottom"]];
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
export const WHOLE = { left: 0, top: 0, right: 1, bottom: 1 };

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Upright by its EXIF tag. Null for a format that only the service reads, such as TIFF. */
async function drawn(file, { left, top, right, bottom }) {
  const image = h("img", { src: URL.createObjectURL(file) });
  const readable = await image.decode().then(() => true, () => false);
  URL.revokeObjectURL(image.src);
  if (!readable) return null;
  const { naturalWidth: across, naturalHeight: down } = image;
  const width = Math.round((right - left) * across), height = Math.round((bottom - top) * down);
  const scale = Math.min(1, Math.sqrt(PIXELS / (width * height)));
  const canvas = h("canvas", { width: Math.round(width * scale), height: Math.round(height * scale) });
  const pen = Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" });
  const [x, y] = [left * across, top * down].map(Math.round);
  pen.drawImage(image, x, y, width, height, 0, 0, canvas.width, canvas.height);
  return canvas;
}

/** The bytes to upload. */
export async function cropped(file, box) {
  const usual = ["image/jpeg", "image/png"].includes(file.type); // not an iPhone's HEIC
  if (box === WHOLE && usual && file.size <= AS_IT_IS) return file;
  const canvas = await drawn(file, box);
  return canvas ? new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", QUALITY)) : file;
}

/** Resolves to the box that the person chose, or to null. */
export async function chooseBox(file, start) {
  const canvas = await drawn(file, WHOLE);
  if (!canvas) throw new Error("this browser cannot show this photo, so it cannot crop it");
  brighten(canvas);
  let box = { ...start };
  const outline = h("div.box");
  const corners = CORNERS.map(([x, y]) =>
    h("button.corner", { type: "button", "aria-label": `Corner ${y} ${x}: move it with the arrow keys` }),
  );

  function place(next) {
    box = next;
    const percent = (share) => `${100 * share}%`;
    outline.style.inset = [box.top, 1 - box.right, 1 - box.bottom, box.left].map(percent).join(" ");
    CORNERS.forEach(([x, y], n) =>
      Object.assign(corners[n].style, { left: percent(box[x]), top: percent(box[y]) }),
    );
  }

  function movable(handle, moved) {
    handle.addEventListener("pointerdown", (down) => {
      const from = box;
      handle.setPointerCapture(down.pointerId);
      handle.onpointermove = ({ clientX, clientY }) =>
        place(moved(from, (clientX - down.clientX) / canvas.clientWidth, (clientY - down.clientY) / canvas.clientHeight));
    });
    handle.addEventListener("lostpointercapture", () => (handle.onpointermove = null));
    handle.addEventListener("keydown", (event) => {
      if (!ARROWS[event.key]) return;
      event.preventDefault();
      place(moved(box, ...ARROWS[event.key].map((step) => step * STEP)));
    });
  }

  movable(outline, shifted);
  CORNERS.forEach(([x, y], n) => movable(corners[n], (from, dx, dy) => pulled(pulled(from, x, dx), y, dy)));
  place(box);
  const content = [
    h("p.faint", "Drag the corners until the object's face fills the box."),
    h("div.cropper", h("div", canvas, outline, corners)),
  ];
  const chosen = ask("Crop", content, "Match this");
  canvas.closest("dialog").classList.add("cropping");
  return (await chosen) ? box : null;
}

function shifted({ left, top, right, bottom }, dx, dy) {
  const x = clamp(dx, -left, 1 - right), y = clamp(dy, -top, 1 - bottom);
  return { left: left + x, right: right + x, top: top + y, bottom: bottom + y };
}

function pulled(box, edge, by) {
  const [low, high] = {
    left: [0, box.right - LEAST], right: [box.left + LEAST, 1],
    top: [0, box.bottom - LEAST], bottom: [box.top + LEAST, 1],
  }[edge];
  return { ...box, [edge]: clamp(box[edge] + by, low, high) };
}
