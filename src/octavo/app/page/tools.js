// @ts-check
/** What the pointer does on a B-scan. */

import { $, ask } from "./common.js";

/** @typedef {import("./bscan.js").Point} Point */

export const HINTS = {
  drag: "Take hold of a boundary, and trace where it should be.",
  points: "Click on a boundary or choose it on the right, then click points. Enter redraws it; Esc starts again.",
  brush: "Paint the region that is chosen on the right.",
  eraser: "Erase the regions that are shown.",
  blank: "Drag across columns in which the layers can't be seen. Points draws them again.",
  pan: "Drag to move the picture; + and - zoom.",
};
const GRIP = 14; // Pixels on the screen within which a boundary can be taken hold of.

export class Tools {
  /** @type {keyof HINTS} */ tool = "drag";
  region = 1;
  /** Whether a boundary was chosen by its name, rather than by being near. */
  named = false;
  /** What a move does while a button is down. @type {((to: Point) => void)|null} */
  held = null;

  /**
   * @param {import("./viewer.js").Viewer} viewer
   * @param {() => boolean} ready Whether the B-scan on the screen may be edited.
   * @param {() => void} changed
   */
  constructor(viewer, ready, changed) {
    [this.viewer, this.changed] = [viewer, changed];
    const { canvas } = viewer;
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onpointerdown = (event) => {
      if (!ready() || this.held) return;
      canvas.setPointerCapture(event.pointerId);
      this.held = this.begin(viewer.at(event), event.button ? "pan" : this.tool);
      this.held?.(viewer.at(event));
      viewer.draw();
    };
    canvas.onpointermove = (event) => {
      const round = this.tool === "brush" || this.tool === "eraser";
      viewer.tip = round ? { ...viewer.at(event), radius: +$("size").value } : null;
      this.held?.(viewer.at(event));
      if (this.held || round) viewer.draw();
    };
    canvas.onpointerleave = () => {
      viewer.tip = null;
      viewer.draw();
    };
    canvas.onpointerup = canvas.onpointercancel = () => {
      this.held = null;
      viewer.bscan?.commit();
      changed();
    };
  }

  /** @type {(start: Point, tool: string) => ((to: Point) => void)|null} */
  begin(start, tool) {
    const { viewer } = this;
    const { bscan } = viewer;
    if (!bscan) return null;
    if (tool === "pan") {
      return (to) => {
        viewer.view.x += (to.x - start.x) * viewer.view.scale;
        viewer.view.y += (to.y - start.y) * viewer.view.scale;
      };
    }
    if (viewer.bare) return null;
    let from = start;
    const size = +$("size").value;
    const shown = (/** @type {number} */ b) => viewer.shows(bscan.boundaries[b][0]);
    const reach = GRIP / viewer.view.scale;
    if (tool === "points") {
      if (!viewer.points.length && !this.named) viewer.active = bscan.nearest(start, 3 * reach, shown);
      if (viewer.active >= 0) viewer.points.push(start);
      return null;
    }
    if (tool === "drag") {
      const own = this.named ? bscan.nearest(start, reach, (b) => b === viewer.active) : -1;
      const boundary = own >= 0 ? own : bscan.nearest(start, reach, shown);
      if (boundary < 0) return null;
      [viewer.active, this.named] = [boundary, own >= 0];
      const traced = new Map();
      return (to) => {
        // A click that only chooses a boundary must not move it.
        if (traced.size || Math.hypot(to.x - start.x, to.y - start.y) > reach / 5) {
          bscan.trace(boundary, from, (from = to), 4 * size, traced);
        }
      };
    }
    if (tool === "blank") return (to) => bscan.blank(from, (from = to));
    const free = (/** @type {number} */ region) => !region || viewer.shows(bscan.regions[region - 1][0]);
    if (tool === "brush" && !free(this.region)) return null;
    return (to) => {
      bscan.stroke(tool === "brush" ? this.region : 0, from, (from = to), size, free);
      viewer.paintCover();
    };
  }

  /** Let the search draw the active boundary through the points. */
  async redraw() {
    const { bscan, points, active } = this.viewer;
    if (!bscan || points.length < 2) return;
    const asked = { lines: bscan.lines, boundary: active, points: points.map(({ x, y }) => [x, y]) };
    bscan.lines = await ask(`scans/${bscan.scan}/${bscan.index}/redraw`, "POST", asked);
    bscan.commit();
    this.viewer.points = [];
    this.changed();
  }
}
