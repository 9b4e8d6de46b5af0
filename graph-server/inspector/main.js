// Starts the page, and shows the thread that the URL names.

import { app, onRedraw, redraw, refreshList } from "./data/app.js";
import { isLost, noteUser, reasonOf, request } from "./data/http.js";
import { route } from "./data/route.js";
import { Watch } from "./data/watch.js";
import { watchingButtons } from "./ui/decisive.js";
import { fill, h } from "./ui/dom.js";
import { restoreTheme } from "./ui/theme.js";
import { keyForm } from "./views/key.js";
import { listenToKeys } from "./views/keyboard.js";
import { report } from "./views/report.js";
import { sidebar } from "./views/sidebar.js";
import { welcome } from "./views/welcome.js";
import { workspace } from "./views/workspace.js";

const LIST_POLL_MS = 3000;

const [threads, start, key] = [sidebar(), welcome(), keyForm(connect)];
const main = h("main");
const page = h("div", "page", threads.element, main);
const notice = h("div", { class: "notice", role: "status" });
let refusal = "";
/** @type {Watch | undefined} */
let watch;
/** @type {View | undefined} */
let shown;
/** Which thread, graph or report `shown` is of. */
let subject = "";

function draw() {
  const trouble = app.isOffline ? "The server cannot be reached. Trying again…" : app.needsKey ? "" : refusal;
  if (notice.textContent !== trouble) fill(notice, trouble);
  [key.hidden, page.hidden] = [!app.needsKey, app.needsKey || !app.info];
  if (app.needsKey && !key.contains(document.activeElement)) key.querySelector("input")?.focus();
  if (page.hidden) return;
  const wanted = JSON.stringify(route.thread ? [route.thread, route.graph] : route.report);
  if (!shown || wanted !== subject) {
    subject = wanted;
    watch?.close();
    watch = route.thread ? new Watch(route.thread, route.graph) : undefined;
    shown = watch ? workspace(watch) : route.report ? report(route.report) : start;
    page.dataset.view = shown === start ? "start" : "thread";
    fill(main, shown.element);
  }
  document.title = watch ? `${watch.title ?? watch.thread} · Deepgraph` : "Deepgraph inspector";
  threads.update();
  shown.update();
}

async function connect() {
  try {
    app.info = /** @type {ServerInfo} */ (await request("info"));
    noteUser(app.info.caller?.id ?? "");
    refusal = "";
  } catch (error) {
    // An outage has its own notice, which any answer takes away.
    refusal = isLost(error) ? "" : reasonOf(error);
  }
  redraw();
}

function poll() {
  if (document.hidden || app.needsKey) return;
  if (app.info && !app.isOffline && !refusal) refreshList();
  else connect();
}

restoreTheme();
onRedraw(() => watchingButtons(draw));
listenToKeys(() => watch);
document.body.append(notice, key, page);
draw();
connect();
addEventListener("resize", redraw);
setInterval(poll, LIST_POLL_MS);
document.addEventListener("visibilitychange", poll);
addEventListener("online", poll);
