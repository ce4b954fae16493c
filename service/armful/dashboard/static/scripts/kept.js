// What was typed on a page, kept until the tab closes or its user signs out.

const storedAs = (name) => `armful.kept.${name}`;

export const recall = (name) => JSON.parse(sessionStorage.getItem(storedAs(name))) ?? {};

export const keep = (name, values) =>
  sessionStorage.setItem(storedAs(name), JSON.stringify(values));

export const forget = (name) => sessionStorage.removeItem(storedAs(name));
