// For a page that stays as it was loaded.

import { localise } from "./times.js";

localise(document);
// Coming back to a preview after its release, the browser would show the old one.
addEventListener("pageshow", (event) => event.persisted && location.reload());
