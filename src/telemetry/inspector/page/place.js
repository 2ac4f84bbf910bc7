// What is being looked at lives in the URL's fragment, so that it can be linked to and gone back to.

/** @typedef {{ search: string, state: string, only: string, controller: string, cluster: string, key: string }} Place */

/** @returns {Place} */
export function currentPlace() {
  const given = new URLSearchParams(location.hash.slice(1));
  const field = (/** @type {keyof Place} */ name) => given.get(name) ?? "";
  return {
    search: field("search"),
    state: field("state"),
    only: field("only"),
    controller: field("controller"),
    cluster: field("cluster"),
    key: field("key"),
  };
}

/** @typedef {{ [Field in keyof Place]?: string | undefined }} Changes */

/** @param {Changes} changes */
export function linkTo(changes) {
  // The cluster is a part of the choice of an object, so it must not carry over to another.
  const fields = Object.entries({
    ...currentPlace(),
    ...("key" in changes && { cluster: "" }),
    ...changes,
  }).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return `#${new URLSearchParams(fields).toString()}`;
}

/**
 * Leaves no step in the browser's history.
 * @param {Changes} changes
 */
export function moveTo(changes) {
  location.replace(linkTo(changes));
}
