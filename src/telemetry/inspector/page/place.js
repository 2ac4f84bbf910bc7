// What is being looked at lives in the URL's fragment, so that it can be linked to and gone back to.

/** @typedef {{ search: string, only: string, controller: string, key: string }} Place */

/** @returns {Place} */
export function currentPlace() {
  const given = new URLSearchParams(location.hash.slice(1));
  const field = (/** @type {keyof Place} */ name) => given.get(name) ?? "";
  return { search: field("search"), only: field("only"), controller: field("controller"), key: field("key") };
}

/** @param {Partial<Place>} changes */
export function linkTo(changes) {
  const fields = Object.entries({ ...currentPlace(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(fields).toString()}`;
}

/**
 * Leaves no step in the browser's history.
 * @param {Partial<Place>} changes
 */
export function moveTo(changes) {
  location.replace(linkTo(changes));
}
