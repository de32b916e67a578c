// Showing the service's answer, or why there is none.

import { button, byId, element, isolated, say } from "./dom.js";

const inPercent = (share) => `${100 * share}%`;
const way = (sign) => (sign > 0 ? "raises" : "lowers");

function bar(name, figure, start, length, className = "") {
  const fill = element("i", { className });
  Object.assign(fill.style, { left: inPercent(start), width: inPercent(length) });
  const track = element("div", { className: "track" }, fill);
  return element("li", {}, name, " ", element("b", {}, figure), track);
}

function reasonBar({ place, value, words, figure, share }, form) {
  const [field, length] = [form.fields[place], Math.abs(share) / 2];
  const name = button("plain", () => form.goTo(field), isolated(field.name));
  if (!words) name.append(" = ", isolated(value));
  const item = bar(name, figure, share > 0 ? 0.5 : 0.5 - length, length, way(share));
  if (words) {
    const marked = ([text, sign]) => (sign ? element("mark", { className: way(sign) }, text) : text);
    item.append(element("q", { dir: "auto" }, ...words.map(marked)));
  }
  return item;
}

function showSentence(sentence, figure) {
  if (byId("sentence").textContent === sentence) return;
  const at = sentence.lastIndexOf(figure);
  const className = figure.length > 12 ? "long" : "";
  const strong = element("strong", { id: "prediction", className }, isolated(figure));
  const stop = element("span", {}, sentence.slice(at + figure.length));
  byId("sentence").replaceChildren(sentence.slice(0, at), strong, stop);
}

export function showAnswer(answer, form) {
  const { gauge, classes = [], reasons = [] } = answer;
  showSentence(answer.sentence, answer.figure);
  say(byId("context"), answer.context);
  say(byId("doubt"), answer.doubt);
  byId("gauge").hidden = !gauge;
  if (gauge) {
    const [fill, mark] = byId("gauge").children;
    [fill.style.width, mark.style.left] = [inPercent(gauge.share), inPercent(gauge.cutoff)];
  }
  const classBar = ({ name, figure, share }) => bar(element("span", {}, isolated(name)), figure, 0, share);
  byId("classes").replaceChildren(...classes.map(classBar));
  byId("reasons").replaceChildren(...reasons.map((reason) => reasonBar(reason, form)));
  say(byId("reasons-note"), answer.reasons_note);
  byId("words-key").hidden = !byId("reasons").querySelector("mark");
  byId("explanation").hidden = !reasons.length;
  byId("why").hidden = !reasons.length && !classes.length;
  byId("answer-problem").replaceChildren();
  byId("what-if").classList.remove("unanswered");
}

// The answer is hidden but keeps its room, so that the form does not jump under a finger.
export function showNoAnswer(className, ...reason) {
  const [shown, said] = [byId("answer-problem"), element("span", { className }, ...reason)];
  if (shown.textContent !== said.textContent) shown.replaceChildren(said);
  byId("what-if").classList.add("unanswered");
}

export function showWrongFields([first, ...others], form) {
  const link = button("plain", () => form.goTo(first), isolated(first.name));
  const more = others.length ? ` and ${others.length} more` : "";
  showNoAnswer("wrong", "Correct ", link, `${more} to get an answer.`);
}
