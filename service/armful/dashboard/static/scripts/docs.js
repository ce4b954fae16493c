// Starts Swagger UI.

const dark = matchMedia("(prefers-color-scheme: dark)");
document.documentElement.classList.toggle("dark-mode", dark.matches);

// Only the browser knows of any prefix that a proxy adds to the server's paths.
const servers = [{ url: new URL(".", location.href).href.slice(0, -1) }];
const spec = { ...(await (await fetch("openapi.json")).json()), servers };

SwaggerUIBundle({ spec, dom_id: "#docs", deepLinking: true, validatorUrl: null });
