// The API key. It is in no lasting storage, so a new tab asks the open ones for it.

const keyName = "rouse-key", reasonName = "rouse-signed-out";
const tabs = new BroadcastChannel("rouse-key");
/** @type {(value?: unknown) => void} */
let found = () => {};

export const ownKey = () => sessionStorage.getItem(keyName);
export const whySignedOut = () => sessionStorage.getItem(reasonName) ?? "";

/** A mark for the dashboard's own links, which another site cannot know. */
export function ownMark() {
  if (!localStorage.getItem("rouse-mark")) localStorage.setItem("rouse-mark", crypto.getRandomValues(new BigUint64Array(2)).join(""));
  return `#${localStorage.getItem("rouse-mark")}`;
}

/** @param {string} key */
export function keepKey(key) {
  sessionStorage.setItem(keyName, key);
  sessionStorage.removeItem(reasonName);
  found();
}

/** Resolves once this tab has a key. */
export const findKey = () =>
  new Promise((resolve) => {
    found = resolve;
    if (ownKey()) found();
    else if (sessionStorage.getItem(reasonName) === null) tabs.postMessage({ wanted: true });
  });

/** Signs out every tab that has this key. @param {string} reason */
export function signOut(reason) {
  tabs.postMessage({ dropped: ownKey(), reason });
  dropKey(reason);
}

/** @param {string} reason */
function dropKey(reason) {
  sessionStorage.removeItem(keyName);
  sessionStorage.setItem(reasonName, reason);
  location.reload();
}

/** @param {MessageEvent} message */
tabs.onmessage = ({ data }) => {
  if (data.wanted && ownKey()) tabs.postMessage({ key: ownKey() });
  else if (data.key && !ownKey() && sessionStorage.getItem(reasonName) === null) keepKey(data.key);
  else if (data.dropped && data.dropped === ownKey()) dropKey(data.reason);
};
