// @ts-check
/** One B-scan's labels: editing them, undoing, and saving. */

import { ask, clamp } from "./common.js";

/**
 * @typedef {(number|null)[][]} Lines Rows by boundary and column; null is blank.
 * @typedef {"accepted"|"rejected"|"ungradable"|null} Verdict
 * @typedef {{lines: Lines, cover: number[], verdict: Verdict, corrected: boolean}} State
 * @typedef {{x: number, y: number}} Point In the scan's pixels.
 */

const UNDOS = 100;

/** @param {Uint8Array} bytes As value, length, value, length... */
function toRuns(bytes) {
  const runs = [bytes[0], 0];
  for (const byte of bytes) {
    if (byte === runs[runs.length - 2]) runs[runs.length - 1]++;
    else runs.push(byte, 1);
  }
  return runs;
}

export class BScan {
  /** @type {State[]} */ undos = [];
  /** @type {State[]} */ redos = [];

  /**
   * @param {number} scan
   * @param {number} index
   * @param {any} said The server's answer.
   * @param {Uint8Array} greys
   */
  constructor(scan, index, said, greys) {
    this.scan = scan;
    this.index = index;
    this.greys = greys;
    /** @type {number} */ this.rows = said.rows;
    /** @type {number} */ this.columns = said.columns;
    /** @type {[string, number[]][]} */ this.boundaries = said.boundaries;
    /** @type {[string, number[]][]} */ this.regions = said.regions;
    /** @type {number} */ this.revision = said.revision;
    /** @type {Lines} */ this.lines = [];
    /** Each pixel's region, from 1. */
    this.cover = new Uint8Array(greys.length);
    const { lines, cover, verdict, corrected } = said;
    /** What the last finished edit left. @type {State} */
    this.state = { lines, cover, verdict, corrected };
    this.saved = this.state;
    this.restore(this.state);
  }

  /** @type {(scan: number, index: number) => Promise<BScan>} */
  static async load(scan, index) {
    const path = `scans/${scan}/${index}`;
    const [said, greys] = await Promise.all([ask(path), ask(`${path}/greys`)]);
    return new BScan(scan, index, said, greys);
  }

  /** @param {State} state */
  restore(state) {
    this.state = state;
    this.lines = state.lines.map((line) => [...line]);
    for (let i = 0, at = 0; i < state.cover.length; i += 2) {
      this.cover.fill(state.cover[i], at, (at += state.cover[i + 1]));
    }
  }

  /** End an edit, or give a verdict. An edit undoes an acceptance. @param {Verdict} [verdict] */
  commit(verdict = null) {
    const [lines, cover] = [this.lines.map((line) => [...line]), toRuns(this.cover)];
    const same = JSON.stringify([lines, cover]) === JSON.stringify([this.state.lines, this.state.cover]);
    if (same && (!verdict || verdict === this.state.verdict)) return;
    this.undos = [...this.undos.slice(-UNDOS), this.state];
    this.redos = [];
    verdict ??= this.state.verdict === "accepted" ? null : this.state.verdict;
    this.state = { lines, cover, verdict, corrected: this.state.corrected || !same };
  }

  /** @type {(from: State[], to: State[]) => void} */
  travel(from, to) {
    const state = from.pop();
    if (!state) return;
    to.push(this.state);
    this.restore(state);
  }

  /** Send the state until the server has the newest. Callers must take turns. */
  async save() {
    while (this.saved !== this.state) {
      const sent = this.state;
      const path = `scans/${this.scan}/${this.index}`;
      this.revision = await ask(path, "PUT", { ...sent, revision: this.revision });
      this.saved = sent;
    }
  }

  /**
   * The boundary nearest a point, within `reach` rows. Of several that touch, the one on its side.
   * @type {(point: Point, reach: number, among: (boundary: number) => boolean) => number}
   */
  nearest({ x, y }, reach, among) {
    let best = -1;
    this.lines.forEach((line, boundary) => {
      const row = line[Math.floor(x)];
      if (row == null || !among(boundary)) return;
      const apart = Math.abs(row - y);
      if (apart < reach || (apart === reach && y > row)) [best, reach] = [boundary, apart];
    });
    return best;
  }

  /**
   * Trace a boundary from one point to the next, easing into its old course over `ease` columns.
   * Others are pushed ahead of it, and come back when it retreats.
   * @type {(boundary: number, from: Point, to: Point, ease: number, traced: Map<number, number>) => void}
   */
  trace(boundary, from, to, ease, traced) {
    const [start, end] = [from, to].map(({ x }) => clamp(Math.floor(x), 0, this.columns - 1));
    for (let x = Math.min(start, end); x <= Math.max(start, end); x++) {
      traced.set(x, start === end ? to.y : from.y + ((to.y - from.y) * (x - start)) / (end - start));
    }
    const [first, last] = [Math.min(...traced.keys()), Math.max(...traced.keys())];
    const old = this.state.lines;
    for (let x = Math.max(first - ease, 0); x <= Math.min(last + ease, this.columns - 1); x++) {
      const near = clamp(x, first, last);
      const [here, there] = [old[boundary][x], old[boundary][near]];
      if (here == null || there == null) continue;
      const share = (1 + Math.cos((Math.PI * (x - near)) / ease)) / 2;
      const moved = here + share * ((traced.get(near) ?? there) - there);
      const row = Math.round(100 * clamp(moved, 0, this.rows)) / 100;
      old.forEach((line, other) => {
        const own = line[x];
        if (own == null) return;
        const pushed = other < boundary ? Math.min(own, row) : Math.max(own, row);
        this.lines[other][x] = other === boundary ? row : pushed;
      });
    }
  }

  /** @type {(from: Point, to: Point) => void} */
  blank(from, to) {
    const [left, right] = [Math.min(from.x, to.x), Math.max(from.x, to.x)];
    for (const line of this.lines) line.fill(null, Math.max(left, 0), Math.max(right + 1, 0));
  }

  /**
   * Give the pixels within `radius` of a stroke to a region, or to none with 0.
   * @type {(region: number, from: Point, to: Point, radius: number, free: (region: number) => boolean) => void}
   */
  stroke(region, from, to, radius, free) {
    const steps = Math.ceil(Math.hypot(to.x - from.x, to.y - from.y)) || 1;
    for (let step = 0; step <= steps; step++) {
      const cx = from.x + ((to.x - from.x) * step) / steps;
      const cy = from.y + ((to.y - from.y) * step) / steps;
      for (let y = Math.max(Math.floor(cy - radius), 0); y < Math.min(cy + radius, this.rows); y++) {
        for (let x = Math.max(Math.floor(cx - radius), 0); x < Math.min(cx + radius, this.columns); x++) {
          const at = y * this.columns + x;
          const within = Math.hypot(x + 0.5 - cx, y + 0.5 - cy) <= radius;
          if (within && free(this.cover[at])) this.cover[at] = region;
        }
      }
    }
  }
}
