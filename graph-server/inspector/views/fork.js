// Starts a branch from the step on show, with edited values.

import { editableValues, fork, run } from "../data/actions.js";
import { reasonOf } from "../data/http.js";

import { pretty } from "../data/json.js";
import { openDialog } from "../ui/dialog.js";
import { fill, h } from "../ui/dom.js";
import { preview } from "../ui/json-tree.js";
import { editor, fold, jsonIn, problem, unready } from "../ui/parts.js";

/** @param {import("../data/watch.js").Watch} watch */
export async function openFork(watch) {
  const checkpoint = watch.tree.get(watch.selected);
  if (!watch.canFork || !checkpoint) return;
  /** @type {Map<string, HTMLTextAreaElement>} */
  const fields = new Map();
  const channels = h("div", {}, unready({}));
  const asNode = h(
    "select",
    {},
    h("option", {}, "what was to run next"),
    watch.outline()?.nodes.map(({ name }) => h("option", { value: name }, `what follows ${name}`)),
  );
  const carriesOn = h("input", { type: "checkbox", checked: true });
  let isForked = false;

  async function submit() {
    const edited = [...fields].filter(([, field]) => field.value !== field.defaultValue);
    /** @type {[string, unknown][]} */
    const edits = edited.map(([name, field]) => [name, jsonIn(field)]);
    // If only the run was refused, trying again must not make a second branch.
    if (!isForked) await fork(watch, checkpoint?.id ?? "", edits, asNode.selectedIndex ? asNode.value : undefined);
    isForked = true;
    if (carriesOn.checked) await run(watch, {});
  }

  openDialog(
    `Fork from step ${checkpoint.step}`,
    [
      h(
        "p",
        "hint",
        "A new branch starts here, with the values that you edit. The old one stays, and files on disk are not rewound.",
      ),
      h(
        "div",
        "toolbar",
        h("label", "check", "Go on with", asNode),
        h("label", "check", carriesOn, "Run the new branch now"),
      ),
      channels,
    ],
    { label: "Fork", run: submit },
  );
  try {
    const values = Object.entries(await editableValues(watch, checkpoint.id));
    const cards = values.map(([name, value]) => {
      const open = () => {
        const field = editor(name, pretty(value));
        fields.set(name, field);
        return field;
      };
      const isShort = preview(value).length < 100 && values.length <= 4;
      return fold("card", [h("code", "card-title", name), h("span", "hint", preview(value))], open, {
        isOpen: isShort,
      });
    });
    fill(channels, cards);
  } catch (error) {
    fill(channels, problem(reasonOf(error)));
  }
}
