// Signs in, and redraws the page.
import { Refusal, signIn, signOut, signedIn } from "./api.js";
import { drawWakes } from "./charts.js";
import { drawDetail } from "./detail.js";
import { byId, fill, valueOf } from "./dom.js";
import { drawList } from "./list.js";
import { keepUpToDate, store } from "./store.js";
import { nameOf } from "./words.js";

function draw() {
  fill(byId("connection"), store.trouble, () => [store.trouble]);
  drawList();
  drawDetail();
  drawWakes(byId("plot"), byId("medians"), store.events, (id) => {
    const sandbox = store.sandboxes.get(id);
    return sandbox ? nameOf(sandbox) : id;
  });
}

function start() {
  byId("workspace").hidden = byId("sign-out").hidden = false;
  byId("search").oninput = byId("period").onchange = window.onresize = draw;
  byId("sign-out").onclick = signOut;
  keepUpToDate(draw);
  setInterval(draw, 1000);
}

byId("sign-in").onsubmit = async (submit) => {
  submit.preventDefault();
  try {
    await signIn(valueOf("key").trim());
    location.reload();
  } catch (error) {
    byId("refusal").textContent = error instanceof Refusal && error.status === 401 ? "That key is not valid." : /** @type {Error} */ (error).message;
  }
};

if (signedIn()) {
  start();
} else {
  byId("sign-in").hidden = false;
  byId("key").focus();
}
