// What the whole page shares, and when it is drawn.

export const app = {
  /** @type {ServerInfo | undefined} */
  info: undefined,
  needsKey: false,
  isOffline: false,
  /** Rises when the server is back, so that whatever failed is read again. */
  epoch: 0,
  /** Rises when the thread list may have changed. */
  listVersion: 0,
};

let draw = () => {};
let isDue = false;

/** @param {() => void} drawPage */
export function onRedraw(drawPage) {
  draw = drawPage;
}

export function redraw() {
  if (isDue) return;
  isDue = true;
  requestAnimationFrame(() => {
    isDue = false;
    draw();
  });
}

export function refreshList() {
  app.listVersion++;
  redraw();
}
