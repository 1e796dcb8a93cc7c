// @ts-check
/** Talking to the server, and other things that both pages do. */

/** @type {(id: string) => any} */
export const $ = (id) => document.getElementById(id);

/**
 * JSON or, for a picture, its greys. A fault is thrown with the server's own words.
 * @param {string} path
 * @param {string} [method]
 * @param {unknown} [body]
 * @returns {Promise<any>}
 */
export async function ask(path, method = "GET", body = undefined) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(`api/${path}`, { method, headers, body: JSON.stringify(body) }).catch(
    () => Promise.reject(new Error("The server has stopped; start `octavo review` again.")),
  );
  if (!response.ok) {
    const { detail } = await response.json().catch(() => ({}));
    throw new Error(typeof detail === "string" ? detail : `The request failed (${response.status}).`);
  }
  const json = response.headers.get("Content-Type") === "application/json";
  return json ? response.json() : new Uint8Array(await response.arrayBuffer());
}

/** @param {string} message Empty to take the alert away. */
export function alarm(message) {
  $("message").textContent = message;
  $("alert").hidden = !message;
}

/**
 * Draw bytes onto a canvas of their size, each in its colour.
 * @param {HTMLCanvasElement} canvas
 * @param {Uint8Array} bytes
 * @param {number} columns
 * @param {(byte: number) => number[]} colour Red, green, blue and opacity.
 */
export function paint(canvas, bytes, columns, colour) {
  const picture = new ImageData(columns, bytes.length / columns);
  const colours = Array.from({ length: 256 }, (_, byte) => colour(byte)).flat();
  const table = new Uint32Array(new Uint8ClampedArray(colours).buffer);
  const pixels = new Uint32Array(picture.data.buffer);
  for (let i = 0; i < bytes.length; i++) pixels[i] = table[bytes[i]];
  [canvas.width, canvas.height] = [picture.width, picture.height];
  canvas.getContext("2d")?.putImageData(picture, 0, 0);
}

/** @type {(value: number, low: number, high: number) => number} */
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/**
 * @param {string} tag
 * @param {object} properties
 * @param {...(Node|string)} children Strings stay text.
 * @returns {any}
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
