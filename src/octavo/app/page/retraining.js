// @ts-check
/** The button that retrains, and its progress. */

import { $, ask } from "./common.js";

/** @param {() => Promise<void>} refresh Called when a run has ended, since results may be new. */
export function watchRetraining(refresh) {
  let running = false;

  /** @type {(text: string, bad?: boolean) => void} */
  function say(text, bad = false) {
    Object.assign($("retraining"), { textContent: text, className: bad ? "rejected" : "soft" });
  }

  async function poll() {
    const { state, stage, share, message } = await ask("retraining");
    const ended = running && state !== "running";
    running = state === "running";
    $("retrain").disabled = running;
    $("cancel").hidden = $("progress").hidden = !running;
    $("progress").value = share ?? 0;
    if (ended) await refresh();
    const words = { running: `${stage}…`, cancelled: "Cancelled.", failed: `Retraining failed: ${message}` };
    say(words[/** @type {keyof words} */ (state)] ?? message ?? "", state === "failed");
    if (running) setTimeout(() => guarded(poll), 500);
  }

  /** @param {() => Promise<unknown>} action */
  const guarded = (action) => action().catch((error) => say(error.message, true));

  $("retrain").onclick = () =>
    guarded(async () => {
      if (!$("minutes").reportValidity()) return;
      await ask("retraining", "POST", { minutes: +$("minutes").value });
      running = true;
      await poll();
    });
  $("cancel").onclick = () => guarded(() => ask("retraining", "DELETE"));
  guarded(poll);
}
