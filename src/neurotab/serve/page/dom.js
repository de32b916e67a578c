// Making elements. A string is only ever added as text, so no name or value can become markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const button = (className, onclick, ...children) =>
  element("button", { type: "button", className, onclick }, ...children);

// A user's text, which keeps its own direction and leaves that of its neighbours alone.
export const isolated = (text) => element("bdi", {}, text);

// Setting the same text again would make a screen reader say it again.
export function say(node, text = "") {
  if (node.textContent !== text) node.textContent = text;
}
