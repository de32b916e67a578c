// One field: its control, its message and its way back. It holds a text, which only the service reads.

import { button, element, isolated, say } from "./dom.js";
import { Slider } from "./slider.js";

const shown = (choice) => choice || "(blank)";

// Each control gives its parts, the element that takes the focus, and a way to get and set its text.
function typed(input, ...parts) {
  return { input, parts: [input, ...parts], get: () => input.value, set: (text) => (input.value = text) };
}

function line({ choices, is_digits }, id) {
  const input = element("input", { type: "text", dir: "auto", autocomplete: "off", spellcheck: false });
  input.placeholder = "blank";
  if (is_digits) input.inputMode = "decimal";
  if (!choices.length) return typed(input);
  input.setAttribute("list", `${id}-choices`);
  const options = choices.map((value) => element("option", { value }));
  return typed(input, element("datalist", { id: `${id}-choices` }, ...options));
}

const box = () => typed(element("textarea", { rows: 3, dir: "auto", placeholder: "Type or paste a text" }));

// A file's row may bring a value that is not on offer, which `list` and `twoWay` then add.
function list({ choices }) {
  const option = (value) => element("option", { value }, shown(value));
  const input = element("select", {}, ...[...choices, ""].map(option));
  function set(text) {
    if (![...input.options].some(({ value }) => value === text)) input.append(option(text));
    input.value = text;
  }
  return { ...typed(input), set };
}

function twoWay({ choices }, id) {
  const option = (value) =>
    element("label", {}, element("input", { type: "radio", name: id, value }), shown(value));
  const input = element("div", { className: "switch", role: "radiogroup" }, ...choices.map(option));
  input.setAttribute("aria-labelledby", `${id}-label`);
  const radio = (text) => [...input.querySelectorAll("input")].find(({ value }) => value === text);
  function set(text) {
    if (!radio(text)) input.append(option(text));
    radio(text).checked = true;
  }
  return { input, parts: [input], get: () => input.querySelector(":checked").value, set };
}

const CONTROLS = { line, box, list, switch: twoWay };

export class Field {
  #control;
  #slider = null;
  #message;
  #undo;
  #remarkedOn = null; // the text that the message is about
  start = "";

  constructor(about, place, onEdit) {
    const id = `field-${place}`;
    Object.assign(this, { name: about.name, typical: about.typical });
    const { input, parts } = (this.#control = CONTROLS[about.control](about, id));
    const edit = (text) => {
      this.text = text;
      onEdit();
    };
    input.id = id;
    input.classList.add("control");
    input.setAttribute("aria-describedby", `${id}-message`);
    input.oninput = () => {
      this.#markChange();
      onEdit();
    };
    if (about.stops.length > 1) this.#slider = new Slider(about.stops, input, edit);

    const label = element("label", { id: `${id}-label`, htmlFor: id }, isolated(about.name));
    if (about.unit) label.append(element("span", { className: "unit" }, ` (${about.unit})`));
    const undo = () => {
      this.focus();
      edit(this.start);
    };
    this.#undo = button("undo plain", undo, "Undo");
    this.#undo.setAttribute("aria-describedby", label.id);
    this.#message = element("p", { id: `${id}-message`, ariaLive: "polite" });
    const slider = this.#slider ? [this.#slider.element] : [];
    const className = about.control === "box" ? "field wide" : "field";
    this.element = element("div", { className }, label, ...parts, this.#undo, ...slider, this.#message);
  }

  get text() {
    return this.#control.get();
  }

  set text(text) {
    this.#control.set(text);
    this.#markChange();
  }

  get isChanged() {
    return this.text !== this.start;
  }

  // Whether it must be in sight, however little its column matters.
  get needsALook() {
    return this.isChanged || ["wrong", "unfamiliar"].includes(this.#message.className);
  }

  startFrom(text) {
    this.#control.set(text);
    this.start = this.text; // as the control has it, which may differ in its line breaks
    this.#markChange();
  }

  // The service's word on `text`, which is dropped if the field has moved on.
  remark({ level, message, position }, text) {
    if (text !== this.text) return;
    this.#remarkedOn = text;
    this.#slider?.place(position);
    this.#show(level, message);
  }

  forgetOutdatedRemark() {
    if (this.#remarkedOn !== this.text) this.#show("note", "");
  }

  focus() {
    const { input } = this.#control;
    (input.querySelector("input:checked") ?? input).focus();
  }

  #show(level, message) {
    const isNews = level !== "note" && message !== this.#message.textContent;
    this.#message.className = level;
    say(this.#message, message);
    // The field that is being typed in may be the last thing on the screen.
    if (isNews && this.element.matches(":focus-within")) this.#message.scrollIntoView({ block: "nearest" });
    this.#control.input.ariaInvalid = level === "wrong" ? "true" : null;
  }

  #markChange() {
    this.element.classList.toggle("changed", this.isChanged);
    this.#undo.hidden = !this.isChanged;
  }
}
