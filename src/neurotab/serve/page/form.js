// The form: one field for each of the model's columns. Names and values are only ever set as text.

const LONGEST_LIST = 100;
const SLIDER_STEPS = 200;

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const rounded = (value, digits) => Number(value.toPrecision(digits));

function categoryControl(column) {
  const options = column.categories.map((text) => element("option", { value: text }, text));
  const read = (input) => input.value || null;
  if (options.length && options.length <= LONGEST_LIST) {
    const blank = element("option", { value: "" }, "(blank)");
    return { input: element("select", {}, ...options, blank), read };
  }
  return { input: element("input", { type: "text" }), choices: options, read };
}

function dateControl(column) {
  const hasTime = column.has_time;
  const input = element("input", { type: hasTime ? "datetime-local" : "date" });
  const typical = hasTime && column.typical?.length === 10 ? `${column.typical} 00:00` : column.typical;
  return { input, typical: typical?.slice(0, 16), read: () => input.value || null };
}

function numberControl(column) {
  const scale = column.is_percent ? 100 : 1;
  const input = element("input", { type: "number", step: "any" });
  const typical = column.typical === null ? null : rounded(column.typical * scale, 15);
  const read = () => {
    if (input.value === "") return null;
    return column.is_percent ? `${input.valueAsNumber.toFixed(8)}%` : input.valueAsNumber;
  };
  if (!(column.high > column.low)) return { input, typical, read };

  const [low, high] = [column.low * scale, column.high * scale];
  const fine = 10 ** Math.floor(Math.log10((high - low) / SLIDER_STEPS));
  const isWhole = !column.is_percent && column.is_whole;
  const step = rounded(isWhole ? Math.max(1, fine) : fine, 1);
  const min = rounded(Math.floor(low / step) * step, 15);
  // A second handle on the same value, for pointers. The keyboard has the field's arrow keys.
  const slider = element("input", { type: "range", min, max: high, step, tabIndex: -1 });
  slider.ariaHidden = "true";
  slider.addEventListener("input", () => (input.value = slider.value));
  return { input, typical, slider, read };
}

function textControl() {
  return { input: element("textarea", { rows: 3, dir: "auto" }), read: (input) => input.value || null };
}

const CONTROLS = { category: categoryControl, date: dateControl, number: numberControl };

function buildField(column, place) {
  const control = (CONTROLS[column.kind] ?? textControl)(column);
  const { input, slider, choices } = control;
  input.id = `field-${place}`;
  const unit = column.is_percent ? "%" : column.unit;
  const label = element("label", { htmlFor: input.id }, column.name + (unit ? ` (${unit})` : ""));
  const box = element("div", { className: "field" }, label, input);
  if (slider) box.append(slider);
  if (choices) {
    box.append(element("datalist", { id: `choices-${place}` }, ...choices));
    input.setAttribute("list", `choices-${place}`);
  }
  input.value = control.typical ?? column.typical ?? "";
  return { ...control, name: column.name, box, typical: input.value };
}

export class Form {
  constructor(columns, onChange) {
    this.fields = columns.map(buildField);
    byId("fields").replaceChildren(...this.fields.map((field) => field.box));
    const changed = () => {
      this.refresh();
      onChange();
    };
    byId("values").addEventListener("input", changed);
    byId("values").addEventListener("submit", (event) => event.preventDefault());
    byId("reset").addEventListener("click", () => {
      for (const field of this.fields) field.input.value = field.typical;
      changed();
    });
    this.refresh();
  }

  refresh() {
    for (const { box, input, slider, typical } of this.fields) {
      box.classList.toggle("changed", input.value !== typical);
      if (slider && input.value !== "") slider.value = input.value;
    }
  }

  // A browser reports a half-typed number or date as empty, which must not pass for a blank.
  record() {
    const unread = this.fields.find((field) => field.input.validity.badInput);
    if (unread) {
      const problem = new Error(`${unread.name} is incomplete. Finish it, or leave it blank.`);
      throw Object.assign(problem, { field: unread.name });
    }
    return Object.fromEntries(this.fields.map((field) => [field.name, field.read(field.input)]));
  }

  blame(culprit) {
    for (const { name, input } of this.fields) input.ariaInvalid = name === culprit ? "true" : null;
  }
}
