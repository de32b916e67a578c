// A second handle on a number field. It moves among `stops`, which are texts from the service.

import { element } from "./dom.js";

const SIDEWAYS_PIXELS = 12;

export class Slider {
  #position = null; // the field's value among the stops, or between two
  #mayBeScrolling = false;

  constructor(stops, input, onPick) {
    const last = stops.length - 1;
    const pick = (stop) => {
      this.place(stop);
      onPick(stops[stop]);
    };
    // The keyboard has the field's own arrow keys.
    const range = element("input", { type: "range", max: last, tabIndex: -1, ariaHidden: "true" });
    this.element = range;

    // A finger that lands here may be on its way up the page, so it counts only once it goes sideways.
    let start = null;
    range.onpointerdown = (event) => {
      this.#mayBeScrolling = event.pointerType !== "mouse";
      start = event;
    };
    range.onpointermove = ({ screenX, screenY }) => {
      if (!start) return;
      const [across, down] = [Math.abs(screenX - start.screenX), Math.abs(screenY - start.screenY)];
      if (across > Math.max(SIDEWAYS_PIXELS, 2 * down)) this.#mayBeScrolling = false;
    };
    range.oninput = () => (this.#mayBeScrolling ? this.place(this.#position) : pick(range.valueAsNumber));

    input.onkeydown = (event) => {
      if (event.key !== "ArrowUp" && event.key !== "ArrowDown") return;
      event.preventDefault();
      const from = this.#position ?? last / 2;
      const stop = event.key === "ArrowUp" ? Math.floor(from) + 1 : Math.ceil(from) - 1;
      if (stop >= 0 && stop <= last) pick(stop);
    };
  }

  place(position) {
    this.#position = position;
    this.element.value = Math.round(position ?? 0);
    this.element.classList.toggle("idle", position === null);
  }
}
