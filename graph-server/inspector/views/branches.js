// Goes from one branch to another by name, and renames one.

import { nameCheckpoint } from "../data/actions.js";
import { go } from "../data/route.js";
import { openDialog } from "../ui/dialog.js";
import { h, region } from "../ui/dom.js";
import { iconButton } from "../ui/parts.js";

/** @typedef {import("../data/watch.js").Watch} Watch */

/** @type {(watch: Watch) => View} */
export function branchChooser(watch) {
  const choice = h("select", { "aria-label": "Branch" });
  const rename = iconButton("pencil", "Rename the branch", () => openRename(watch));
  const element = h("div", "branch-chooser", choice, rename);
  const draw = region(choice);
  choice.addEventListener("change", () => {
    const tip = watch.branches().all.find(({ name }) => name === choice.value)?.tip.id;
    go({ at: tip === watch.newest ? "" : (tip ?? "") });
  });

  function update() {
    const { all, of } = watch.branches();
    element.hidden = all.length < 2;
    if (element.hidden) return;
    rename.hidden = !watch.served || watch.record?.status === "running";
    const names = all.map(({ name }) => name).reverse();
    draw([JSON.stringify(names)], () => names.map((name) => h("option", { value: name }, name)));
    const shown = of.get(watch.selected)?.name ?? "";
    if (choice.value !== shown) choice.value = shown;
  }
  return { element, update };
}

/** @type {(value: string, placeholder: string) => HTMLInputElement} */
export const nameField = (value, placeholder) =>
  h("input", { type: "text", value, placeholder, maxlength: 200, autocomplete: "off" });

/** It throws if a name is no good for a branch. @type {(name: string, used: Set<string>) => void} */
export function checkName(name, used) {
  if (/^(\d|$)/.test(name)) throw new Error("Give the branch a name that does not start with a digit.");
  if (used.has(name)) throw new Error(`A branch or bookmark is already named “${name}”. Choose another name.`);
}

/** @type {(watch: Watch) => Set<string>} */
export const usedNames = (watch) =>
  new Set([...Object.keys(watch.record?.bookmarks ?? {}), ...watch.branches().all.map(({ name }) => name)]);

/** @param {Watch} watch */
function openRename(watch) {
  const branch = watch.branches().of.get(watch.selected);
  if (!branch) return;
  const [field, used] = [nameField(branch.name, ""), usedNames(watch)];
  used.delete(branch.name);
  const run = () => {
    const name = field.value.trim();
    checkName(name, used);
    return nameCheckpoint(watch, branch.bookmark ?? branch.start.id, name, branch.bookmark && branch.name);
  };
  const confirm = openDialog("Rename the branch", [h("label", "check branch-name", "Name", field)], {
    label: "Rename",
    run,
  });
  field.addEventListener("keydown", ({ key, isComposing }) => key === "Enter" && !isComposing && confirm.click());
  field.focus();
  field.select();
}
