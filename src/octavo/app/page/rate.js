// @ts-check
/** The reader study's page. */

import { $, alarm, ask, paint } from "./common.js";

const study = await ask("ratings");
let shown = -1;
let busy = false;

/** @param {number} picture One past the last says that all is done. */
async function show(picture) {
  const count = study.ratings.length;
  if (picture < count) {
    const greys = await ask(`pictures/${picture}`);
    paint($("picture"), greys, study.shape[1], (grey) => [grey, grey, grey, 255]);
  }
  shown = picture;
  $("picture").hidden = $("yes").disabled = $("no").disabled = picture >= count;
  $("place").textContent = picture < count ? `${picture + 1} of ${count}` : "All rated and saved.";
  $("yes").ariaPressed = study.ratings[picture] === true;
  $("no").ariaPressed = study.ratings[picture] === false;
  $("back").disabled = !picture;
}

const firstUnrated = () => [...study.ratings, null].indexOf(null);

/** @param {() => Promise<void>} action Dropped while another is under way. */
const alone = (action) => async () => {
  if (busy) return;
  busy = true;
  alarm("");
  await action().catch((error) => alarm(error.message));
  busy = false;
};

/** @param {boolean} realistic */
async function rate(realistic) {
  study.revision = await ask(`ratings/${shown}`, "PUT", { realistic, revision: study.revision });
  study.ratings[shown] = realistic;
  await show(firstUnrated());
}

$("yes").onclick = alone(() => rate(true));
$("no").onclick = alone(() => rate(false));
$("back").onclick = alone(() => show(shown - 1));
addEventListener("keydown", (event) => {
  const button = { y: "yes", n: "no", arrowleft: "back" }[event.key.toLowerCase()];
  if (button && !event.repeat && !event.ctrlKey && !event.metaKey) $(button).click();
});
$("grader").textContent = study.reader;
await alone(() => show(firstUnrated()))();
