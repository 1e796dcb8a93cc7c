// @ts-check
/** The list of scans. Only the rows in view exist, so its length costs nothing. */

import { $, element } from "./common.js";

/**
 * @typedef {object} Entry
 * @property {number} scan
 * @property {string} name
 * @property {number} bscans
 * @property {number|null} confidence
 * @property {string[]} flags
 * @property {Record<number, string>} verdicts By B-scan; "edited" for one that has none yet.
 */

const ROW = 28;

/** @type {(entry: Entry, bscan: number) => boolean} */
export const isJudged = (entry, bscan) => (entry.verdicts[bscan] ?? "edited") !== "edited";

export class Queue {
  /** @type {Entry[]} */ entries = [];
  place = 0;

  /** @param {(place: number) => void} open */
  constructor(open) {
    this.open = open;
    $("queue").onscroll = () => this.draw();
    new ResizeObserver(() => this.draw()).observe($("queue"));
  }

  /** @param {number} place */
  mark(place) {
    this.place = place;
    const list = $("queue");
    list.scrollTop = Math.max(Math.min(list.scrollTop, place * ROW), (place + 1) * ROW - list.clientHeight);
    this.draw();
  }

  draw() {
    const list = $("queue");
    const first = Math.floor(list.scrollTop / ROW);
    const rows = this.entries.slice(first, first + list.clientHeight / ROW + 2).map((entry, i) => {
      const judged = Object.values(entry.verdicts).filter((verdict) => verdict !== "edited");
      let note = { textContent: entry.confidence?.toFixed(2) ?? "", className: "soft" };
      if (entry.flags.length) note = { textContent: `⚠ ${note.textContent}`, className: "doubt" };
      if (judged.length) note = { textContent: `${judged.length}/${entry.bscans}`, className: "accepted" };
      if (judged.length && entry.bscans === 1) note = { textContent: judged[0], className: judged[0] };
      const row = element(
        "button",
        { title: entry.name, ariaCurrent: first + i === this.place, onclick: () => this.open(first + i) },
        element("span", { className: "grow" }, entry.name),
        element("span", note),
      );
      row.style.top = `${(first + i) * ROW}px`;
      return row;
    });
    list.firstChild.style.height = `${this.entries.length * ROW}px`;
    list.firstChild.replaceChildren(...rows);
  }
}
