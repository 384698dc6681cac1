// The photo beside each candidate's, with what was found drawn over them.

import { button, choices, count, h } from "./elements.js";
import { inline, picture } from "./pictures.js";

const LINES = 24; // more hide the photos
const AGREE = [40, 200, 90], DIFFER = [235, 50, 50], POINT = "#00ebff";
const LAYERS = [["points", "Points"], ["texture", "Texture"], ["plain", "Plain"]];

let layer = "points", enlarged = false; // kept from one answer to the next

export function comparison(answer, index) {
  const evidence = answer.evidence[index];
  const name = answer.candidates[index]?.identity;
  const query = inline(answer.query, "This photo");
  const figure = (caption, image) => h("figure", h("figcaption.faint", caption), image);
  const pair = h("div.pair", figure("This photo", query));
  query.addEventListener("load", () => pair.classList.toggle("tall", query.naturalWidth < query.naturalHeight));
  if (!evidence) return pair;

  const enrolled = picture(`photos/${evidence.photo}`, `The enrolled photo of ${name}`);
  const canvas = h("canvas", { "aria-hidden": true });
  const legend = h("p.faint");
  pair.append(figure(`Enrolled: ${name}`, enrolled), canvas);

  function draw() {
    const frame = pair.getBoundingClientRect();
    canvas.width = frame.width * devicePixelRatio;
    canvas.height = frame.height * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.translate(-frame.x, -frame.y);
    const [here, there] = [query, enrolled].map((image) => image.getBoundingClientRect());
    if (layer === "points" && enrolled.naturalWidth) drawPoints(pen, evidence.points, here, there);
    if (layer === "texture" && evidence.agreement) drawTexture(pen, evidence.agreement, here);
    legend.textContent = describe(evidence);
  }
  new ResizeObserver(draw).observe(pair);
  for (const image of [query, enrolled]) image.addEventListener("load", draw);
  const layers = choices("Evidence", LAYERS, layer, (chosen) => {
    layer = chosen;
    draw();
  });
  const zoom = button("Zoom", () => enlarge(!enlarged));
  function enlarge(wanted) {
    zoom.setAttribute("aria-pressed", (enlarged = wanted));
    pair.classList.toggle("enlarged", wanted);
  }
  enlarge(enlarged);
  layers.append(zoom);
  return h("div.stack", pair, layers, legend);
}

function describe({ points, agreement }) {
  if (layer === "plain") return "Dark photos are brightened.";
  if (layer === "points") return `${count(points.length, "point")} found in both photos.`;
  if (!agreement) return "The textures were not compared.";
  const cells = agreement.flat();
  const share = (test) => Math.round((100 * cells.filter(test).length) / cells.length);
  return `Green agrees: ${share((cell) => cell > 0.3)}% of the photo. ` +
    `Red stripes differ: ${share((cell) => cell < -0.3)}%.`;
}

function drawPoints(pen, points, here, there) {
  const place = (box, x, y) => [box.x + x * box.width, box.y + y * box.height];
  const lines = new Path2D(), rings = new Path2D(), radius = 1.5 + here.width / 160;
  for (const [x, y, u, v] of points.slice(0, Math.min(LINES, here.width / 12))) {
    const ends = [place(here, x, y), place(there, u, v)];
    lines.moveTo(...ends[0]);
    lines.lineTo(...ends[1]);
    for (const [left, top] of ends) {
      rings.moveTo(left + radius, top);
      rings.arc(left, top, radius, 0, 2 * Math.PI);
    }
  }
  for (const [path, colour, width] of [[lines, `${POINT}70`, 1], [rings, "#000", 3], [rings, POINT, 1.5]]) {
    Object.assign(pen, { strokeStyle: colour, lineWidth: width }).stroke(path);
  }
}

/** What differs is striped as well as red, since many cannot tell red from green. */
function drawTexture(pen, grid, box) {
  const width = box.width / grid[0].length, height = box.height / grid.length;
  grid.forEach((cells, row) =>
    cells.forEach((cell, column) => {
      const x = box.x + column * width, y = box.y + row * height;
      pen.fillStyle = `rgba(${cell > 0 ? AGREE : DIFFER}, ${(cell > 0 ? 0.5 : -0.8) * cell})`;
      pen.fillRect(x, y, width, cell > 0 ? height : height / 2);
    }),
  );
}
