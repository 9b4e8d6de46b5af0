// Starts a branch from the step on show, with edited values.

import { activeRuns, editableValues, fork, run } from "../data/actions.js";
import { freeName, outermost } from "../data/branches.js";
import { draft } from "../data/drafts.js";
import { read, reasonOf } from "../data/http.js";
import { outerOf, pathOf } from "../data/ids.js";
import { pretty } from "../data/json.js";
import { showLatest } from "../data/route.js";
import { watchingButtons } from "../ui/decisive.js";
import { openDialog } from "../ui/dialog.js";
import { fill, h } from "../ui/dom.js";
import { preview } from "../ui/json-tree.js";
import { button, editor, fold, jsonOf, problem, unready } from "../ui/parts.js";
import { checkName, nameField, usedNames } from "./branches.js";
import { RewindPreview, touchesFiles } from "./rewind.js";

/** @typedef {import("../data/watch.js").Watch} Watch */
/** @typedef {import("../data/actions.js").Fork} Fork */
/**
 * A fork that was sent, and how the thread stood before: what its name stood for, and how many runs there had been.
 * @typedef {{at: string, fork: string, name: string, before: string | undefined, runs: number}} Sent
 */

const ABOUT_INPUT =
  "What is marked “input” was sent at this step, and the branch gets it as you edit it. The other values are from before it.";
const NOT_EDITABLE =
  "The server does not have this graph's code, so it can only run it again as it is. To edit its values, declare it " +
  "with may_run.";

/** @param {Watch} watch */
export async function openFork(watch) {
  const checkpoint = watch.tree.get(watch.selected);
  if (!watch.canFork || !checkpoint) return;
  const { thread, graph } = watch;
  const saved = draft(/** @type {[string, string][]} */ ([]), "fork", thread, watch.past, checkpoint.id);
  const savedName = draft("", "fork name", thread, watch.past, checkpoint.id);
  /** It outlasts the dialog, so that opening that again after a lost reply makes no second branch either. */
  const lastSent = draft(/** @type {Sent | null} */ (null), "fork sent", thread, watch.past);
  // A later fork at another step may have taken the same name, so only the thread's last try counts.
  const sent = {
    get: () => (lastSent.get()?.at === checkpoint.id ? lastSent.get() : null),
    set: (/** @type {Omit<Sent, "at">} */ attempt) => lastSent.set({ ...attempt, at: checkpoint.id }),
  };
  /** The text of each channel that is edited. */
  const texts = new Map(saved.get());
  const channels = h("div", {}, unready({}));
  const used = usedNames(watch);
  used.delete(sent.get()?.name ?? "");
  const usualName = sent.get()?.name ?? freeName(Math.max(1, watch.branches().all.length) + 1, used);
  const name = nameField(savedName.get(), usualName);
  const asNode = h(
    "select",
    {},
    h("option", {}, "what was to run next"),
    watch.outline()?.nodes.map(({ name }) => h("option", { value: name }, `what follows ${name}`)),
  );
  const goOnWith = h("label", "check", "Go on with", asNode);
  const carriesOn = h("input", { type: "checkbox", checked: true });
  /** The writes of the input that waits here. Not set until the values have been read. @type {Fields | undefined} */
  let input;
  let [base, isRewound] = [checkpoint.id, false];
  // A branch can run only on its own files, so those go back first.
  const files = watch.canRewind ? new RewindPreview(watch, checkpoint.id, offer) : undefined;
  const rewinds = () => carriesOn.checked && !isRewound && touchesFiles(files?.plan);

  function offer() {
    if (!files) return;
    files.element.hidden = !carriesOn.checked || isRewound;
    confirm.textContent = rewinds() ? `${files.isForced ? "Overwrite, rewind" : "Rewind"} and fork` : "Fork";
    Object.assign(confirm, { hidden: !files.isLoaded, disabled: rewinds() && files.isBlocked });
  }

  /** @returns {Fork} */
  function asked() {
    if (!input) throw new Error("The values have not been read yet.");
    const waiting = input;
    /** @type {[string, unknown][]} */
    const edits = [...texts].map(([name, text]) => [name, jsonOf(text, name)]);
    const ofInput = edits.filter(([name]) => Object.hasOwn(waiting, name));
    return {
      name: name.value.trim() || usualName,
      values: edits.filter((edit) => !ofInput.includes(edit)),
      input: ofInput.length ? { ...waiting, ...Object.fromEntries(ofInput) } : undefined,
      asNode: asNode.selectedIndex && !goOnWith.hidden ? asNode.value : undefined,
    };
  }

  async function submit() {
    const wanted = asked();
    checkName(wanted.name, used);
    if (files && rewinds()) {
      const { checkpoint: head } = await files.carryOut();
      if (head && pathOf(outerOf(head)).length === pathOf(graph).length) base = head;
      isRewound = true;
      watchingButtons(offer);
    }
    if (!(await forkOnce(watch, base, wanted, sent)) && carriesOn.checked) await run(watch, {});
    saved.set([]);
    savedName.set("");
    lastSent.set(null);
  }

  /** @type {(name: string, original: string) => HTMLElement[]} */
  function channelEditor(name, original) {
    const keep = (/** @type {string} */ text) => {
      undo.hidden = text === original;
      if (undo.hidden) texts.delete(name);
      else texts.set(name, text);
      saved.set([...texts]);
    };
    const field = editor(name, texts.get(name) ?? original, keep);
    const restore = () => {
      field.value = original;
      keep(original);
    };
    /** @type {HTMLElement} */
    const undo = Object.assign(button("Undo the edit", restore, "link"), { hidden: !texts.has(name) });
    return [field, undo];
  }

  /** The input's writes come first, each in the place of its channel's value. @type {(values: Fields, writes: Fields) => HTMLElement[]} */
  function cards(values, writes) {
    const all = [...Object.entries(writes), ...Object.entries(values).filter(([name]) => !Object.hasOwn(writes, name))];
    return all.map(([name, value]) => {
      const isInput = Object.hasOwn(writes, name);
      const isShort = preview(value).length < 100 && all.length <= 4;
      const summary = [
        h("code", "card-title", name),
        isInput && h("span", "chip", "input"),
        h("span", "hint", preview(value)),
      ];
      return fold("card", summary, () => channelEditor(name, pretty(value)), {
        isOpen: isShort || texts.has(name) || (isInput && Object.keys(writes).length === 1),
      });
    });
  }

  const aboutFiles = files ? "To run it, the files on disk go back too." : "Files on disk stay as they are.";
  const aboutOuter = graph ? " The enclosing graph gets the new result." : "";
  const confirm = openDialog(
    checkpoint.source === "input" ? "Fork from the input" : `Fork from step ${checkpoint.step}`,
    [
      h(
        "p",
        "hint",
        `A new branch starts here, with the values that you edit. The old one stays.${aboutOuter} ${aboutFiles}`,
      ),
      h("label", "check branch-name", "Branch name", name),
      h("div", "toolbar", goOnWith, h("label", "check", carriesOn, "Run the new branch now")),
      files?.element,
      channels,
    ],
    { label: "Fork", run: submit },
  );
  name.addEventListener("input", () => savedName.set(name.value));
  carriesOn.addEventListener("change", () => watchingButtons(offer));
  offer();
  try {
    const [values, able] = await Promise.all([
      editableValues(watch, checkpoint.id),
      read("fork", { thread, at: checkpoint.id }),
    ]);
    const writes = able.input ?? {};
    const hasInput = Object.keys(writes).length > 0;
    watchingButtons(() => {
      // Going on from a node would drop the input.
      goOnWith.hidden = hasInput || !able.is_editable;
      const note = able.is_editable ? hasInput && ABOUT_INPUT : NOT_EDITABLE;
      fill(channels, note && h("p", "hint lead", note), able.is_editable && cards(values, writes));
    });
    input = writes;
  } catch (error) {
    fill(channels, problem(reasonOf(error)));
  }
}

/**
 * Makes the fork, unless an earlier try made just that one and its reply or its run's was lost. Says whether the
 * branch has a run already.
 * @param {Watch} watch
 * @param {string} at
 * @param {Fork} wanted
 * @param {{get(): Sent | null, set(sent: Omit<Sent, "at">): void}} sent
 */
async function forkOnce(watch, at, wanted, sent) {
  const { thread } = watch;
  const { record, newest } = await read("thread", { thread, known: watch.nested.length });
  const named = new Map(Object.entries(record.bookmarks ?? {})).get(wanted.name);
  const earlier = sent.get();
  if (named && earlier?.fork === JSON.stringify(wanted) && named !== earlier.before) {
    const hasRun = record.runs > earlier.runs || (await activeRuns(thread)).length > 0;
    if (hasRun || newest === outermost(named)) {
      showLatest(thread, outerOf(named));
      return hasRun;
    }
  }
  sent.set({ fork: JSON.stringify(wanted), name: wanted.name, before: named, runs: record.runs });
  await fork(watch, at, wanted);
  return false;
}
