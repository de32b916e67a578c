// Scoring dropped files, one at a time. The service says which of them is a log's joined table.

import { byId, say } from "./dom.js";
import { Job } from "./job.js";
import { ask, asJson } from "./service.js";

// Read before it is sent, since a request fails in the same way for a file and for the service.
async function contentOf(file) {
  try {
    return await file.arrayBuffer();
  } catch {
    throw new Error(
      `${file.name} cannot be read. If it is a folder, drop the files in it. ` +
        "If it has changed or moved since it was chosen, drop it again.",
    );
  }
}

export class Files {
  #model;
  #onTry;
  #jobs = new Map(); // each with the means to call off its latest run
  #joined = null;
  #queue = Promise.resolve();
  #newest = []; // the jobs of the last drop

  constructor(model, onTry) {
    this.#model = model;
    this.#onTry = onTry;
    const formats = `CSV, Excel, Parquet or JSON, up to ${this.#limit}.`;
    say(byId("file-hint"), `${formats} ${model.files.hint}`);
  }

  get #limit() {
    return `${this.#model.files.most_bytes / 1e6} MB`;
  }

  // The smallest goes first: it is done soonest, and is the likeliest to be a joined table.
  add(files) {
    for (const job of this.#jobs.keys()) {
      const isMended = job.hasFailed && files.some(({ name }) => name === job.file.name);
      if (isMended) this.#remove(job);
    }
    this.#newest = files.toSorted((one, other) => one.size - other.size).map((file) => {
      const job = new Job(file, this.#model.files, {
        onRetry: (own) => (own === this.#joined ? this.#scoreLogs() : this.#score(own)),
        onRemove: (own) => {
          this.#remove(own);
          byId("file").focus();
          if (own === this.#joined) this.#join(null);
        },
        onTry: this.#onTry,
      });
      byId("jobs").prepend(job.element);
      this.#score(job);
      return job;
    });
  }

  // Another model takes over the page, and is given the files.
  close() {
    const jobs = [...this.#jobs.keys()];
    for (const job of jobs) this.#remove(job);
    return jobs.map((job) => job.file);
  }

  #remove(job) {
    this.#jobs.get(job).abort();
    this.#jobs.delete(job);
    job.clear();
    job.element.remove();
  }

  #join(job) {
    if (job && this.#joined) this.#remove(this.#joined);
    this.#joined = job;
    job?.showJoined();
    this.#scoreLogs();
  }

  #scoreLogs() {
    for (const job of this.#jobs.keys()) if (job !== this.#joined) this.#score(job);
  }

  #score(job) {
    this.#jobs.get(job)?.abort();
    const run = new AbortController();
    this.#jobs.set(job, run);
    job.clear("Scoring…");
    this.#queue = this.#queue
      .then(() => run.signal.aborted || this.#send(job, run.signal))
      .catch((error) => run.signal.aborted || job.showProblem(error));
  }

  async #send(job, signal) {
    const files = this.#joined ? [this.#joined.file, job.file] : [job.file];
    if (files.reduce((bytes, file) => bytes + file.size, 0) > this.#model.files.most_bytes) {
      const names = files.map((file) => file.name).join(" with ");
      throw new Error(`${names} is over ${this.#limit}. Score it with the command "neurotab predict".`);
    }
    const query = { ...job.query, model: this.#model.id };
    if (this.#joined) {
      const { name, encoding, sheet } = this.#joined.query;
      Object.assign(query, { join_bytes: files[0].size, join_name: name, join_encoding: encoding });
      if (sheet) query.join_sheet = sheet;
    }
    const body = new Blob(await Promise.all(files.map(contentOf)));
    const { headers, content } = await ask("page/file", query, { body, signal });
    const cut = content.size - (headers.get("Neurotab-Preview-Bytes") ?? content.size);
    const preview = await asJson(content.slice(cut));
    if (signal.aborted) return;
    if (preview.is_joined) return this.#join(job);
    // Several open previews would push each other's files out of sight.
    const rivals = this.#newest.filter((other) => other !== job && other !== this.#joined);
    job.showScores(content.slice(0, cut, content.type), preview, !rivals.length);
  }
}
