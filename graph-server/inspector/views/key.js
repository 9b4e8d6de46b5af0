import { app } from "../data/app.js";
import { ROOT, setApiKey } from "../data/http.js";
import { h } from "../ui/dom.js";
import { attempt } from "../ui/parts.js";

export const logo = () => h("img", { class: "logo", src: new URL("inspector/assets/icon.svg", ROOT).href, alt: "" });

/** Asks for the API key. @param {() => Promise<void>} connect */
export function keyForm(connect) {
  const input = h("input", { type: "password", autocomplete: "off", required: true });
  const errors = h("div");
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    attempt(errors, async () => {
      const key = input.value.trim();
      if (!/^[!-~]+$/.test(key)) throw new Error("A key is printable ASCII without spaces.");
      setApiKey(key);
      await connect();
      if (app.needsKey) throw new Error("The server did not accept this key.");
      input.value = "";
    });
  };
  return h(
    "form",
    { class: "key-form", onsubmit },
    logo(),
    h("h1", {}, "This server needs its API key"),
    h("p", "hint", "The key is kept until you close this tab."),
    h("label", "field", "API key", input),
    errors,
    h("button", { type: "submit", class: "button primary" }, "Continue"),
  );
}
