// The page that asks for a key.
import { Refusal, call } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { field, form } from "./lib/forms.js";
import { keepKey, whySignedOut } from "./lib/key.js";

export function signInPage() {
  const input = field("API key", "key", { type: "password", autocomplete: "current-password", required: true, autofocus: true });
  return h("section", "card narrow",
    h("h1", "", "Sign in"),
    whySignedOut() && h("p", { className: "error", role: "alert" }, whySignedOut()),
    form("Sign in", [input], async ({ key }) => {
      if (!/^[!-~]+$/.test(key)) throw new Error("A key has no spaces, and only ASCII characters.");
      await call("GET", "/v1/workspace", undefined, { key }).catch((error) => {
        throw error instanceof Refusal && error.status === 401 ? new Error("That key is not valid.") : error;
      });
      keepKey(key);
    }),
    h("p", "soft", h("code", "", "rouse up"), " prints a key, and so does ", h("code", "", "rouse env"), ". It is kept until you close the dashboard's last tab."),
  );
}
