// Talking to the service: the token, the what-if loop and the scoring of files.

import { amount, percent, showAnswer, showNotes } from "./answer.js";
import { byId, Form } from "./form.js";

const REASONS = 5;
let token = ""; // kept only in memory

async function ask(path, query = {}, body = undefined) {
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, {
    method: body === undefined ? "GET" : "POST",
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    body,
  }).catch(() => {
    throw new Error("The service does not answer. Check that it is still running.");
  });
  if (response.ok) return response;
  const problem = (await response.json().catch(() => null))?.detail?.[0];
  const error = new Error(problem?.msg ?? `The service failed (${response.status}). See its log.`);
  throw Object.assign(error, { status: response.status, field: problem?.loc?.at(-1) });
}

const notesOf = (response) => JSON.parse(response.headers.get("Neurotab-Notes") ?? "[]");

function introduce(model) {
  const { auc, accuracy, mae } = model.metrics;
  let score = accuracy ? `accuracy ${percent(accuracy.value)}` : "";
  if (auc && model.task === "binary") score = `AUC ${auc.value.toFixed(3)}`;
  if (mae) score = `mean error ${amount(mae.value)}`;
  const facts = [`Learnt from ${amount(model.rows)} rows`, `${model.columns.length} columns`, score];
  facts.push(`model ${model.id}`, model.date?.slice(0, 10));
  document.title = byId("title").textContent = `What would ${model.target} be?`;
  byId("about").textContent = facts.filter(Boolean).join(" · ");
}

function startWhatIf(model) {
  const query = { explain: model.has_reasons ? REASONS : 0, scores_only: true };
  byId("explanation").hidden = byId("with-reasons").parentNode.hidden = !model.has_reasons;
  byId("why").hidden = !model.has_reasons && model.task !== "multiclass";
  if (model.has_intervals) query.interval = 0.9;
  let [isBusy, isOutdated] = [false, false];

  // One request at a time, and then one more if the form has changed meanwhile.
  async function update() {
    isOutdated = true;
    if (isBusy) return;
    isBusy = true;
    byId("answer").ariaBusy = "true";
    while (isOutdated) {
      isOutdated = false;
      let problem = null;
      try {
        const response = await ask("predict", query, JSON.stringify(form.record()));
        showAnswer(model, await response.json(), notesOf(response));
      } catch (error) {
        problem = error;
      }
      form.blame(problem?.field);
      byId("answer-problem").textContent = problem?.message ?? "";
      byId("workspace").classList.toggle("stale", problem !== null);
    }
    isBusy = false;
    byId("answer").ariaBusy = "false";
  }

  const form = new Form(model.columns, update);
  update();
}

function fileQuery(file) {
  const query = { name: file.name, encoding: byId("encoding").value };
  if (byId("with-reasons").checked) query.explain = 3;
  if (byId("bad-cells").checked) query.bad_cells = "missing";
  if (byId("out-of-range").checked) query.out_of_range = "score";
  if (byId("sheet").value) query.sheet = byId("sheet").value;
  return query;
}

function startFiles(model) {
  const [link, limit] = [byId("download"), `${model.limits.file_bytes / 1e6} MB`];
  let [chosen, latest] = [null, 0];

  function report(status, problem = "", notes = []) {
    byId("file-status").textContent = status;
    byId("file-problem").textContent = problem;
    showNotes(byId("file-notes"), notes);
  }

  async function score(file) {
    if (!file) return;
    const turn = ++latest;
    chosen = file;
    link.hidden = true;
    URL.revokeObjectURL(link.href);
    report(`Scoring ${file.name}…`);
    try {
      if (file.size > model.limits.file_bytes) {
        throw new Error(`${file.name} is over ${limit}. Score it with "neurotab predict".`);
      }
      const response = await ask("predict/file", fileQuery(file), file);
      const content = await response.blob();
      if (turn !== latest) return;
      const extension = /\.\w+(?="$)/.exec(response.headers.get("Content-Disposition"))[0];
      link.download = `${file.name.replace(/\.\w+(\.(gz|bz2|xz|zip))?$/i, "")}-scored${extension}`;
      link.textContent = `Download ${link.download}`;
      link.href = URL.createObjectURL(content);
      link.hidden = false;
      report(`Scored ${file.name}.`, "", notesOf(response));
    } catch (error) {
      if (turn === latest) report("", error.message);
    }
  }

  byId("file-limit").textContent = `CSV, Excel, Parquet or JSON, up to ${limit}`;
  byId("file-options").addEventListener("change", () => score(chosen));
  byId("file").addEventListener("change", ({ target }) => {
    score(target.files[0]);
    target.value = ""; // so that choosing the same file again, once mended, counts as a change
  });
  // Anywhere on the page, or a near miss would make the browser open the file instead.
  for (const name of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(name, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      byId("drop").classList.toggle("ready", name === "dragover");
      if (name !== "drop") return;
      byId("files").scrollIntoView({ block: "nearest" });
      score(event.dataTransfer.files[0]);
    });
  }
}

async function start() {
  try {
    const model = await (await ask("model")).json();
    if (!byId("workspace").hidden) return; // the token was submitted twice
    byId("sign-in").hidden = true;
    byId("start-problem").textContent = "";
    byId("workspace").hidden = false;
    introduce(model);
    startWhatIf(model);
    startFiles(model);
  } catch (error) {
    const needsToken = error.status === 401;
    byId("sign-in").hidden = !needsToken && !token;
    byId("token").focus();
    const refused = token ? "That is not the service's token." : "";
    byId("start-problem").textContent = needsToken ? refused : error.message;
  }
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  token = byId("token").value.trim();
  start();
});
start();
