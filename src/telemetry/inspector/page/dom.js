// The only way to the document. Strings become text nodes and never markup.

/** @typedef {Node | string | false | undefined} Child */
/** @typedef {Record<string, string | number | false | undefined>} Attributes */

/** @param {string} namespace */
function maker(namespace) {
  /** @type {(tag: string, attributes?: Attributes, ...children: (Child | Child[])[]) => Element} */
  return (tag, attributes = {}, ...children) => {
    const [name = "", ...classes] = tag.split(".");
    const element = document.createElementNS(namespace, name);
    if (classes.length > 0) element.setAttribute("class", classes.join(" "));
    for (const [key, value] of Object.entries(attributes)) {
      if (value !== false && value !== undefined) element.setAttribute(key, String(value));
    }
    element.append(...present(children));
    return element;
  };
}

/** Both take a tag with classes, such as `"p.note"`. */
export const html = maker("http://www.w3.org/1999/xhtml");
export const svg = maker("http://www.w3.org/2000/svg");

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`The page has no #${id}`);
  return element;
}

/**
 * Changes only what differs, so that focus, scrolling and selected text survive each refresh.
 * @param {Element} parent
 * @param {(Child | Child[])[]} children
 */
export function render(parent, ...children) {
  const wanted = present(children).map((child) => (typeof child === "string" ? new Text(child) : child));
  const existing = [...parent.childNodes];
  for (const surplus of existing.slice(wanted.length)) surplus.remove();
  wanted.forEach((fresh, at) => {
    const old = existing[at];
    if (!old) parent.append(fresh);
    else if (old.isEqualNode(fresh)) return;
    else if (old instanceof Element && fresh instanceof Element && old.tagName === fresh.tagName)
      update(old, fresh);
    else old.replaceWith(fresh);
  });
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function update(old, fresh) {
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  render(old, [...fresh.childNodes]);
}

/** @param {(Child | Child[])[]} children */
function present(children) {
  return children.flat().flatMap((child) => (child ? [child] : []));
}
