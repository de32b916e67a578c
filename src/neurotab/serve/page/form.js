// The form: the fields that matter most, and a search among the rest.

import { byId, say } from "./dom.js";
import { Field } from "./field.js";

const LEADING = 12;
const FEW_MORE = 3; // which are not worth hiding

// So that "year built" finds both YearBuilt and year_built.
const folded = (text) => text.normalize("NFKD").toLowerCase().replace(/[\s_.\-\p{M}]/gu, "");

export class Form {
  #ranked;
  #onEdit;
  #isShort;
  #showsAll = false;

  constructor(model, onEdit) {
    this.fields = model.fields.map((about, place) => new Field(about, place, onEdit));
    this.#ranked = model.ranked.map((place) => this.fields[place]);
    this.#onEdit = onEdit;
    this.#isShort = this.fields.length <= LEADING + FEW_MORE;
    byId("fields").replaceChildren(...this.#ranked.map((field) => field.element));
    byId("values").onsubmit = (event) => event.preventDefault();
    byId("reset").onclick = () => this.reset();
    byId("more").onclick = () => this.#toggleRest();
    Object.assign(byId("search"), {
      hidden: this.#isShort,
      value: "",
      placeholder: `Find one of the ${this.fields.length.toLocaleString("en")} fields`,
      oninput: () => this.#filter(),
    });
  }

  get texts() {
    return this.fields.map((field) => field.text);
  }

  reset() {
    const typical = this.fields.map((field) => field.typical);
    this.startFrom(typical, "typical values");
  }

  startFrom(texts, origin) {
    this.fields.forEach((field, place) => field.startFrom(texts[place]));
    say(byId("origin"), `Starting from ${origin}. Leave blank what is unknown.`);
    this.#filter();
    this.#onEdit();
  }

  // Take over what was entered in another model's form.
  inherit(older) {
    for (const { name, text, typical } of older.fields) {
      const own = this.fields.find((field) => field.name === name);
      if (own && text !== typical) own.text = text;
    }
    this.#filter();
    this.#onEdit();
  }

  remark(remarks, texts) {
    const isSearching = byId("search").value !== "";
    this.fields.forEach((field, place) => {
      field.remark(remarks[place], texts[place]);
      if (field.element.hidden && !isSearching && field.needsALook) this.#filter();
    });
  }

  goTo(field) {
    if (field.element.hidden) {
      byId("search").value = field.name;
      this.#filter();
    }
    field.focus();
  }

  #toggleRest() {
    const firstHidden = this.#ranked.find((field) => field.element.hidden);
    this.#showsAll = !this.#showsAll;
    this.#filter();
    if (firstHidden) firstHidden.focus();
    else byId("more").scrollIntoView({ block: "nearest" });
  }

  #filter() {
    const sought = folded(byId("search").value);
    const showsAll = this.#showsAll || this.#isShort;
    this.#ranked.forEach((field, rank) => {
      const isUsual = showsAll || rank < LEADING || field.needsALook;
      field.element.hidden = !(sought ? folded(field.name).includes(sought) : isUsual);
    });
    const hidden = this.fields.filter((field) => field.element.hidden).length;
    const found = `${this.fields.length - hidden} of ${this.fields.length} names match.`;
    say(byId("found"), sought && found);
    say(byId("more"), showsAll ? "Show only those that matter most" : `Show ${hidden} more, which matter less`);
    byId("more").hidden = this.#isShort || sought !== "" || (!showsAll && !hidden);
  }
}
