// Shows the page that the address's fragment names.

import { render } from "./html.js";
import { createPage } from "./pages/create.js";
import { experimentPage } from "./pages/experiment.js";
import { listPage } from "./pages/list.js";
import { simulatorPage } from "./pages/simulator.js";
import { deadEnd } from "./parts/notices.js";

const ROUTES = [
  [/^(?:#\/?)?$/, "Experiments", listPage],
  [/^#\/new$/, "New experiment", createPage],
  [/^#\/simulator$/, "Simulator", simulatorPage],
  [/^#\/experiments\/([A-Za-z0-9][\w.-]*)$/, null, experimentPage],
  [/^/, "Not found", ({ show }) => show(deadEnd("There is no such page", "Check the address."))],
];

let leaving = new AbortController();

function navigate() {
  leaving.abort();
  leaving = new AbortController();
  const [pattern, title, page] = ROUTES.find(([pattern]) => pattern.test(location.hash));
  const [, id] = location.hash.match(pattern);
  document.title = `${title ?? id} · armful`;
  document.getElementById("to-simulator").ariaCurrent = page === simulatorPage ? "page" : null;
  document.getElementById("to-experiments").ariaCurrent = page === simulatorPage ? null : "true";

  // Each visit has its own root, so that a late answer cannot draw over the next page.
  const root = document.createElement("div");
  root.tabIndex = -1;
  document.getElementById("page").replaceChildren(root);
  page({ show: (view) => render(view, root), signal: leaving.signal, id });
  return root;
}

addEventListener("hashchange", () => {
  navigate().focus();
  scrollTo(0, 0);
});
navigate();
