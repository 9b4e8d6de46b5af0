import { app } from "../data/app.js";
import { apiKey, ROOT, setApiKey, signOut } from "../data/http.js";
import { h } from "../ui/dom.js";
import { attempt, button } from "../ui/parts.js";

export const logo = () => h("img", { class: "logo", src: new URL("inspector/assets/icon.svg", ROOT).href, alt: "" });

/** Who is signed in, on a server that has users. */
export function account() {
  const caller = app.info?.caller;
  if (!caller) return undefined;
  const name = caller.is_admin ? `${caller.id} (administrator)` : caller.id;
  // A cookie is not this page's to remove.
  return h(
    "div",
    "account",
    h("span", { title: name }, name),
    !!apiKey() && button("Sign out", () => signOut(), "quiet"),
  );
}

/** Asks for a key or a token. @param {() => Promise<void>} connect */
export function keyForm(connect) {
  const input = h("input", { type: "password", autocomplete: "off", required: true });
  const errors = h("div");
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    attempt(errors, async () => {
      const key = input.value.trim().replace(/^bearer\s+/i, "");
      if (!/^[!-~]+$/.test(key)) throw new Error("A key or token is printable ASCII without spaces.");
      setApiKey(key);
      await connect();
      if (app.needsKey) throw new Error("The server did not accept this. It may be wrong, or have expired.");
      input.value = "";
    });
  };
  return h(
    "form",
    { class: "key-form", onsubmit },
    logo(),
    h("h1", {}, "Sign in"),
    h("p", "hint", "Your key or token is kept until you close this tab."),
    h("label", "field", "API key or token", input),
    errors,
    h("button", { type: "submit", class: "button primary" }, "Continue"),
  );
}
