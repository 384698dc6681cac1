// What the views are built from. Nothing is parsed as HTML, so a name is always just text.

const TOAST_MS = 4000;
let toastTimer;

/** `h("p.faint", {title: "…"}, "text")`. A child that is false or null is left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child !== false && child != null));
  return element;
}

export const button = (text, onclick, kind = "") =>
  h(`button${kind}`, { type: "button", onclick }, text);

export const count = (number, noun) =>
  `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

export const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;

export const problem = (error) => h("p.problem", { role: "alert" }, error && sentence(error.message));

export function toast(text) {
  const element = document.getElementById("toast");
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), TOAST_MS);
}

/** Buttons of which one is pressed. `options` are [value, text] pairs. */
export function choices(label, options, chosen, onchoose) {
  const buttons = options.map(([value, text]) =>
    button(text, () => {
      press(value);
      onchoose(value);
    }),
  );
  const press = (value) =>
    buttons.forEach((each, n) => each.setAttribute("aria-pressed", options[n][0] === value));
  press(chosen);
  return h("div.choices", { role: "group", "aria-label": label }, buttons);
}

/** Do `job` with the buttons of `area` off, and show there what goes wrong. */
export async function attempt(area, job) {
  const buttons = [...area.querySelectorAll("button")];
  const focused = document.activeElement;
  area.querySelector(":scope > .problem")?.remove();
  buttons.forEach((each) => (each.disabled = true));
  try {
    await job();
  } catch (error) {
    area.appendChild(problem(error)).scrollIntoView({ block: "center" });
  }
  buttons.forEach((each) => (each.disabled = false));
  if (document.activeElement === document.body) focused.focus({ preventScroll: true });
}

export function form(onsubmit, ...children) {
  const element = h("form.stack", ...children);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(element, onsubmit);
  });
  return element;
}

/** Names are serial numbers, which a phone's keyboard must not improve. */
export const nameField = (attributes) =>
  h("input", {
    required: "", autocomplete: "off", autocapitalize: "none", autocorrect: "off",
    spellcheck: "false", ...attributes,
  });

/** A modal question. It stays open if `onconfirm` fails, and resolves to whether that ran. */
export function ask(title, content, confirm, onconfirm = () => {}, kind = ".primary") {
  const submit = async () => {
    await onconfirm();
    dialog.close("confirmed");
  };
  const buttons = h("div.row", button("Cancel", () => dialog.close()), h(`button${kind}`, confirm));
  const dialog = h("dialog.card", { "aria-label": title }, form(submit, h("h2", title), content, buttons));
  document.body.appendChild(dialog).showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "confirmed");
    }),
  );
}

/** Call `job` every `ms` while `element` is on the page and the page is in view. */
export function poll(element, ms, job) {
  setTimeout(async () => {
    if (!element.isConnected) return;
    if (!document.hidden) await job().catch(() => {}); // the frame says when the gate is out of reach
    poll(element, ms, job);
  }, ms);
}
