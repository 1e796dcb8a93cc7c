// @ts-check
/** A volume's thickness map, with the B-scan in view and the grid's centre. */

import { $, alarm, ask, clamp, paint } from "./common.js";

// From thin to thick, through colours that also differ in lightness.
const COLOURS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];
const GRIP = 10;

export class ThicknessMap {
  /** @type {any} */ data = null;
  scan = -1;
  bscan = 0;
  colours = document.createElement("canvas");
  dragging = false;

  /** @param {(bscan: number) => void} open */
  constructor(open) {
    const canvas = $("map");
    /** @type {(event: PointerEvent) => number[]} */
    const at = ({ offsetX, offsetY }) => {
      const [count, columns] = [this.data.values.length, this.data.columns];
      return [
        clamp((offsetY / canvas.clientHeight) * count - 0.5, 0, count - 1),
        clamp((offsetX / canvas.clientWidth) * columns - 0.5, 0, columns - 1),
      ];
    };
    canvas.onpointerdown = (/** @type {PointerEvent} */ event) => {
      const [x, y] = this.data.centre ? this.place(this.data.centre) : [NaN, NaN];
      this.dragging = Math.hypot(event.offsetX - x, event.offsetY - y) < GRIP;
      if (this.dragging) canvas.setPointerCapture(event.pointerId);
      else open(Math.round(at(event)[0]));
    };
    canvas.onpointermove = (/** @type {PointerEvent} */ event) => {
      if (!this.dragging) return;
      [this.data.centre, this.data.moved] = [at(event), true];
      this.draw();
    };
    canvas.onpointerup = () => {
      if (this.dragging && this.data.moved) this.save(this.data.centre);
      this.dragging = false;
    };
    $("recentre").onclick = () => this.save(null);
  }

  /** @param {number[]|null} centre */
  async save(centre) {
    const said = { centre, revision: this.data.revision };
    await ask(`scans/${this.scan}/centre`, "PUT", said).catch((error) =>
      alarm(`The centre is not saved. ${error.message}`),
    );
    await this.load(this.scan);
  }

  /** @param {number} scan */
  async load(scan) {
    if (scan !== this.scan) $("thickness").hidden = true;
    this.scan = scan;
    const data = await ask(`scans/${scan}/map`).catch(() => null);
    if (scan !== this.scan || this.dragging) return;
    this.data = data;
    $("thickness").hidden = !data;
    if (!data) return;
    const values = data.values.flat();
    const known = Float32Array.from(values.filter((/** @type {any} */ v) => v != null)).sort();
    const [low, high] = [0.005, 0.995].map((share) => known[Math.floor(share * known.length)] ?? 0);
    const bytes = Uint8Array.from(values, (v) => (v == null ? 0 : 1 + 253 * clamp((v - low) / (high - low || 1), 0, 1)));
    paint(this.colours, bytes, data.values[0].length, (byte) => {
      const [stop, share] = [byte >> 6, (byte & 63) / 64];
      return [...COLOURS[stop].map((part, i) => part + share * (COLOURS[stop + 1][i] - part)), byte && 255];
    });
    $("legend").textContent = `${data.name}, ${low.toFixed(0)}–${high.toFixed(0)} ${data.unit}`;
    $("recentre").hidden = !data.given;
    this.draw();
  }

  /** @type {(centre: number[]) => number[]} */
  place([bscan, column]) {
    const size = $("map").clientWidth;
    return [((column + 0.5) / this.data.columns) * size, ((bscan + 0.5) / this.data.values.length) * size];
  }

  draw() {
    if (!this.data) return;
    const [canvas, size] = [$("map"), $("map").clientWidth];
    canvas.width = canvas.height = size * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.drawImage(this.colours, 0, 0, size, size);
    pen.fillStyle = "#ff8a5c";
    pen.fillRect(0, this.place([this.bscan, 0])[1] - 1, size, 2);
    if (!this.data.centre) return;
    const [x, y] = this.place(this.data.centre);
    pen.strokeStyle = pen.fillStyle = "white";
    pen.fillRect(x - 7, y - 1, 14, 2);
    pen.fillRect(x - 1, y - 7, 2, 14);
    for (const radii of this.data.rings) {
      pen.beginPath();
      pen.ellipse(x, y, ...this.place(radii.map((/** @type {number} */ r) => r - 0.5)), 0, 0, 2 * Math.PI);
      pen.stroke();
    }
  }
}
