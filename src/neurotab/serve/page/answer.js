// Showing one scored record: the prediction, how sure it is, and its reasons.

import { byId, element } from "./form.js";

const CLASSES_SHOWN = 4;
// A reason reads like "Age = 64 (+0.31)".
const REASON = /^(.*) \(([+-][\d.,]+(?:e[+-]?\d+)?)\)$/s;

export function percent(share) {
  if (share > 0 && share < 0.001) return "under 0.1%";
  if (share < 1 && share > 0.999) return "over 99.9%";
  return `${Number((100 * share).toFixed(1))}%`;
}

export function amount(value) {
  const digits = Math.abs(value) < 1000 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 0 };
  return value.toLocaleString("en", digits);
}

export function showNotes(list, notes) {
  list.replaceChildren(...notes.map((note) => element("li", {}, note)));
}

function bar(name, figure, start, length, className = "") {
  const fill = element("i", { className });
  Object.assign(fill.style, { left: `${100 * start}%`, width: `${100 * length}%` });
  const track = element("div", { className: "track" }, fill);
  return element("li", {}, element("span", {}, name), " ", element("b", {}, figure), track);
}

function showReasons(scored) {
  const reasons = Object.entries(scored)
    .filter(([key, text]) => /^reason_\d+$/.test(key) && text)
    .map(([, text]) => REASON.exec(text) ?? [text, text, ""])
    .map(([, name, figure]) => ({ name, figure, effect: Number(figure.replaceAll(",", "")) }));
  const largest = Math.max(...reasons.map(({ effect }) => Math.abs(effect))) || 1;
  const bars = reasons.map(({ name, figure, effect }) => {
    const length = Math.abs(effect) / largest / 2;
    return effect > 0 ? bar(name, figure, 0.5, length, "raises") : bar(name, figure, 0.5 - length, length);
  });
  byId("reasons").replaceChildren(...bars);
}

function binaryWords(model, scored) {
  const chance = scored[`probability_${model.positive}`];
  const other = model.classes.find((name) => name !== model.positive);
  byId("gauge").hidden = false;
  byId("gauge-fill").style.width = `${100 * chance}%`;
  byId("gauge-mark").style.left = `${100 * model.cutoff}%`;
  const outcome = `${model.target} = ${model.positive}`;
  const usual = percent(model.prior[model.classes.indexOf(model.positive)]);
  const predicted = chance >= model.cutoff ? model.positive : other;
  return {
    prediction: percent(chance),
    certainty: `chance of ${outcome}`,
    context: `Predicts ${predicted}, as the cut-off is ${percent(model.cutoff)}. The average is ${usual}.`,
    "reasons-unit": `Each adds to the probability of ${outcome}, or takes from it.`,
  };
}

function multiclassWords(model, scored) {
  const ranked = model.classes
    .map((name) => ({ name, chance: scored[`probability_${name}`] }))
    .sort((first, second) => second.chance - first.chance);
  const bars = ranked.slice(0, CLASSES_SHOWN).map(({ name, chance }) => bar(name, percent(chance), 0, chance));
  byId("classes").replaceChildren(...bars);
  return {
    prediction: ranked[0].name,
    certainty: `${percent(ranked[0].chance)} likely`,
    "reasons-unit": `Each adds to the probability of ${ranked[0].name}, or takes from it.`,
  };
}

function regressionWords(model, scored) {
  const range = "lower" in scored ? `90% range: ${amount(scored.lower)} to ${amount(scored.upper)}. ` : "";
  return {
    prediction: amount(scored.prediction),
    certainty: model.target,
    context: `${range}The average is ${amount(model.prior[0])}.`,
    "reasons-unit": `Each adds to the predicted ${model.target}, or takes from it.`,
  };
}

const WORDS = { binary: binaryWords, multiclass: multiclassWords, regression: regressionWords };

export function showAnswer(model, scored, notes) {
  for (const [id, text] of Object.entries(WORDS[model.task](model, scored))) byId(id).textContent = text;
  byId("prediction").classList.toggle("long", byId("prediction").textContent.length > 13);
  showReasons(scored);
  showNotes(byId("notes"), notes);
}
