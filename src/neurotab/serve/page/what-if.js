// Keeping the answer true to the form. One request is out at a time, and the next has every edit since.

import { showAnswer, showNoAnswer, showWrongFields } from "./answer.js";
import { byId } from "./dom.js";
import { Form } from "./form.js";
import { ask, asJson, pause, RETRY_MS } from "./service.js";

// How long an answer may outlive its form. With less, it would flicker while a slider is dragged.
const GRACE_MS = 200;
const PATIENCE_MS = 30_000;

export class WhatIf {
  #model;
  #editedAt = null; // of the first edit that no request has taken yet
  #isBusy = false;
  #isClosed = false;
  #timer;

  constructor(model) {
    this.#model = model;
    this.form = new Form(model, () => this.#edited());
    this.form.reset();
  }

  // Another model takes over the page.
  close() {
    this.#isClosed = true;
    clearTimeout(this.#timer);
  }

  async #edited() {
    this.#editedAt ??= performance.now();
    if (this.#isBusy) return;
    this.#isBusy = true;
    this.#hideAnswerIn(GRACE_MS);
    while (this.#editedAt !== null && !this.#isClosed) {
      byId("answer").ariaBusy = "true";
      await this.#update();
    }
    this.#isBusy = false;
  }

  async #update() {
    const texts = this.form.texts;
    const body = JSON.stringify(texts.map((text) => text.toWellFormed()));
    this.#editedAt = null;
    const reply = await ask("page/answer", { model: this.#model.id }, { body, patience: PATIENCE_MS })
      .then(({ content }) => asJson(content))
      .catch((error) => error);
    if (this.#isClosed) return;
    if (reply instanceof Error) return this.#fail(reply);

    this.form.remark(reply.fields, texts);
    const isCurrent = this.#editedAt === null;
    const grace = isCurrent ? null : this.#editedAt + GRACE_MS - performance.now();
    if (!isCurrent && grace <= 0) return;
    const wrong = this.form.fields.filter((_, place) => reply.fields[place].level === "wrong");
    if (reply.answer) showAnswer(reply.answer, this.form);
    else showWrongFields(wrong, this.form);
    this.#hideAnswerIn(grace);
    byId("answer").ariaBusy = String(!isCurrent);
  }

  async #fail({ message, mayPass }) {
    this.#hideAnswerIn(null);
    this.#hideAnswer("wrong", message + (mayPass ? " The page keeps trying." : ""));
    byId("answer").ariaBusy = "false";
    if (!mayPass) return;
    this.#editedAt ??= performance.now();
    await pause(RETRY_MS);
  }

  #hideAnswerIn(ms) {
    clearTimeout(this.#timer);
    if (ms !== null) this.#timer = setTimeout(() => this.#hideAnswer("waiting", "Waiting for the service…"), ms);
  }

  #hideAnswer(className, reason) {
    showNoAnswer(className, reason);
    for (const field of this.form.fields) field.forgetOutdatedRemark();
  }
}
