// The page as a whole: fetching the model's form, the two views, and where files come in.

import { byId, say } from "./dom.js";
import { Files } from "./files.js";
import { ask, asJson, pause, RETRY_MS } from "./service.js";
import { WhatIf } from "./what-if.js";

const VIEWS = ["what-if", "files"];
let whatIf, files, loading;

function showView(chosen) {
  for (const view of VIEWS) {
    byId(view).hidden = view !== chosen;
    byId(`show-${view}`).ariaCurrent = view === chosen ? "true" : null;
  }
}

function tryRow(texts, origin) {
  whatIf.form.startFrom(texts, origin);
  showView("what-if");
  byId("show-what-if").focus();
  scrollTo(0, 0);
}

function addFiles(chosen) {
  if (!files || !chosen.length) return;
  showView("files");
  files.add(chosen);
  byId("views").scrollIntoView();
}

async function fetchModel() {
  for (;;) {
    try {
      return await asJson((await ask("page/form")).content);
    } catch (error) {
      say(byId("notice"), error.message);
      await pause(RETRY_MS);
    }
  }
}

// Once at the start, and again if the service is restarted with another model.
async function load() {
  const [model, older] = [await fetchModel(), whatIf];
  document.title = model.title;
  for (const part of ["title", "about", "caution", "stamp"]) say(byId(part), model[part]);
  say(byId("notice"), older ? "The service now has another model. What you entered was kept where it fits." : "");
  say(byId("show-files"), model.files.is_log ? "Score a log" : "Score a file");

  older?.close();
  whatIf = new WhatIf(model);
  if (older) whatIf.form.inherit(older.form);
  else showView(model.files.is_log ? "files" : "what-if");
  const dropped = files?.close() ?? [];
  files = new Files(model, tryRow);
  files.add(dropped);
  byId("views").hidden = false;
  loading = null;
}

for (const view of VIEWS) byId(`show-${view}`).onclick = () => showView(view);

byId("file").onchange = ({ target }) => {
  addFiles([...target.files]);
  target.value = ""; // so that choosing the same file again, once mended, counts as a change
};

// Anywhere on the page, or a near miss would make the browser open the file instead.
for (const name of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(name, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", name === "dragover");
    if (name === "drop") addFiles([...event.dataTransfer.files]);
  });
}

addEventListener("othermodel", () => (loading ??= load()));
loading = load();
