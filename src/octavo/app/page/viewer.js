// @ts-check
/** Drawing a B-scan with its labels, at any zoom. */

import { clamp, paint } from "./common.js";

/**
 * @typedef {import("./bscan.js").BScan} BScan
 * @typedef {import("./bscan.js").Point} Point
 */

export class Viewer {
  /** @type {BScan|null} */ bscan = null;
  /** Where the scan's corner lies on the canvas, and the size of its pixels. */
  view = { x: 0, y: 0, scale: 1 };
  /** Boundaries and regions that are switched off, by name. @type {Set<string>} */
  off = new Set();
  bare = false;
  active = -1;
  /** @type {Point[]} */ points = [];
  /** @type {(Point & {radius: number})|null} */ tip = null;
  greys = document.createElement("canvas");
  cover = document.createElement("canvas");

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.canvas = canvas;
    new ResizeObserver(() => this.fit()).observe(canvas);
  }

  /** The zoom is kept for a B-scan of the same size. @param {BScan} bscan */
  show(bscan) {
    const same = this.bscan?.rows === bscan.rows && this.bscan.columns === bscan.columns;
    [this.bscan, this.points] = [bscan, []];
    if (!same) this.fit();
  }

  fit() {
    if (!this.bscan) return;
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const { rows, columns } = this.bscan;
    const scale = Math.min(width / columns, height / rows);
    this.view = { x: (width - scale * columns) / 2, y: (height - scale * rows) / 2, scale };
    this.draw();
  }

  /** @type {(factor: number, x?: number, y?: number) => void} */
  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const { view } = this;
    const by = clamp(view.scale * factor, 0.1, 40) / view.scale;
    this.view = { x: x + (view.x - x) * by, y: y + (view.y - y) * by, scale: view.scale * by };
    this.draw();
  }

  /** @type {(event: MouseEvent) => Point} */
  at({ offsetX, offsetY }) {
    const { x, y, scale } = this.view;
    return { x: (offsetX - x) / scale, y: (offsetY - y) / scale };
  }

  /** @type {(name: string) => boolean} */
  shows(name) {
    return !this.bare && !this.off.has(name);
  }

  /** @type {(black: number, white: number) => void} */
  paintGreys(black, white) {
    if (!this.bscan) return;
    paint(this.greys, this.bscan.greys, this.bscan.columns, (byte) => {
      const grey = (255 * (byte - black)) / Math.max(white - black, 1);
      return [grey, grey, grey, 255];
    });
  }

  paintCover() {
    if (!this.bscan) return;
    const { cover, columns, regions } = this.bscan;
    paint(this.cover, cover, columns, (byte) => {
      const region = regions[byte - 1];
      return region && this.shows(region[0]) ? [...region[1], 130] : [0, 0, 0, 0];
    });
  }

  draw() {
    const { canvas, bscan, view } = this;
    const pen = canvas.getContext("2d");
    if (!bscan || !pen) return;
    const density = devicePixelRatio;
    [canvas.width, canvas.height] = [canvas.clientWidth * density, canvas.clientHeight * density];
    const scale = view.scale * density;
    pen.setTransform(scale, 0, 0, scale, view.x * density, view.y * density);
    pen.drawImage(this.greys, 0, 0);
    pen.imageSmoothingEnabled = false;
    pen.drawImage(this.cover, 0, 0);
    bscan.boundaries.forEach(([name, colour], boundary) => {
      if (!this.shows(name)) return;
      const line = bscan.lines[boundary];
      pen.beginPath();
      line.forEach((row, x) => row == null || pen[line[x - 1] == null ? "moveTo" : "lineTo"](x + 0.5, row));
      pen.strokeStyle = `rgb(${colour})`;
      pen.lineWidth = (boundary === this.active ? 2.4 : 1.1) / view.scale;
      pen.stroke();
    });
    [pen.strokeStyle, pen.lineWidth] = ["white", 1.5 / view.scale];
    const marks = this.points.map((point) => ({ ...point, radius: 4 / view.scale }));
    for (const { x, y, radius } of this.tip ? [...marks, this.tip] : marks) {
      pen.beginPath();
      pen.arc(x, y, radius, 0, 2 * Math.PI);
      pen.stroke();
    }
  }
}
