// One dropped file's card: its options, and its scores or what went wrong.

import { button, byId, element, isolated, say } from "./dom.js";

const USUAL_LIST = 100; // rows

export class Job {
  #part;

  // `onTry` is given one row's texts for the form, and words for that row.
  constructor(file, about, { onRetry, onRemove, onTry }) {
    Object.assign(this, { file, onTry, element: byId("job").content.firstElementChild.cloneNode(true) });
    this.#part = (name) => this.element.querySelector(`.${name}`);
    const options = this.#part("options");
    say(this.#part("name"), file.name);
    options.elements.as_of.parentNode.hidden = !about.is_log;
    options.elements.explain.parentNode.hidden = !about.has_reasons;
    options.elements.top.parentNode.hidden = !about.list_name;
    say(this.#part("make-list"), about.list_name ? `Make a ${about.list_name}` : "");
    this.#part("make-list").onclick = () => {
      options.elements.top.value = USUAL_LIST;
      options.elements.explain.checked = about.has_reasons;
      this.#part("settings").open = true;
      options.elements.top.focus();
      onRetry(this);
    };
    options.onchange = this.#part("retry").onclick = () => onRetry(this);
    options.onsubmit = (event) => event.preventDefault();
    this.#part("remove").onclick = () => onRemove(this);
  }

  get hasFailed() {
    return this.#part("problem").textContent !== "";
  }

  get query() {
    const chosen = [...new FormData(this.#part("options"))].filter(([, value]) => value);
    return { name: this.file.name, ...Object.fromEntries(chosen) };
  }

  // Whatever was shown before belongs to other options, and goes.
  clear(status = "") {
    URL.revokeObjectURL(this.#part("download").href);
    this.#part("outputs").hidden = this.#part("preview").hidden = this.#part("retry").hidden = true;
    this.#part("notes").replaceChildren();
    say(this.#part("status"), status);
    say(this.#part("problem"));
  }

  showJoined() {
    this.element.classList.add("joined");
    byId("jobs").append(this.element); // under the scores
    this.clear("This is the table of subjects. It is joined to each log on this page.");
  }

  // The options open if the message names one.
  showProblem({ message, mayPass }) {
    this.clear();
    this.#part("retry").hidden = !mayPass;
    say(this.#part("problem"), message);
    this.#part("settings").open ||= message.includes("“");
  }

  showScores(scored, { name, summary, notes, caption, heads, rows }, withPreview) {
    const [link, preview] = [this.#part("download"), this.#part("preview")];
    this.clear(summary);
    link.download = this.file.name.replace(/(\.\w+)?(\.(gz|bz2|xz|zip))?$/i, `-${name}`);
    link.replaceChildren("Download ", isolated(link.download));
    link.href = URL.createObjectURL(scored);
    this.#part("outputs").hidden = false;
    this.#part("make-list").hidden = !this.#part("make-list").textContent || "top" in this.query;
    this.#part("notes").replaceChildren(...notes.map((note) => element("li", {}, note)));

    const head = (text) => element("th", { scope: "col" }, text);
    say(preview.querySelector("summary"), caption);
    preview.querySelector("thead").replaceChildren(element("tr", {}, ...heads.map(head)));
    preview.querySelector("tbody").replaceChildren(...rows.map((row) => this.#row(row, heads)));
    Object.assign(preview, { hidden: !rows.length, open: withPreview });
  }

  #row({ who, figure, reasons, texts }, heads) {
    const tryIt = () => this.onTry(texts, `${this.file.name}, ${heads[0]} = ${who}`);
    const cells = [
      element("th", { scope: "row" }, button("plain", tryIt, isolated(who))),
      element("td", { className: "score" }, figure),
      element("td", { className: "why" }, ...reasons.map((reason) => element("p", {}, reason))),
    ];
    return element("tr", {}, ...cells.slice(0, heads.length));
  }
}
