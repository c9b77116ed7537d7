import { text } from "./text.js";

const show = (module) => (document.querySelector("h1").textContent = module.text);
show({ text });
import.meta.hot?.accept("./text.js", show);
