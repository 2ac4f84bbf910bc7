/** A part of a text, from `start` up to but not including `end`. */
export interface Span {
  start: number;
  end: number;
}

/** A node of the trie. It stands for a text with which some of the words begin. */
interface Prefix {
  readonly length: number;
  readonly words: string[];
  /** The prefixes that are one character longer. Most nodes have only one, and a Map for each would be costly. */
  next: Prefix | Map<number, Prefix> | undefined;
  /** The longest shorter prefix that this one ends with. It is set when a text first reaches this node. */
  fallback: Prefix | undefined;
  /** The length of the longest whole word that this prefix ends with, or 0. */
  match: number;
}

/**
 * Makes a search for many words at once, which gives the spans that they cover, with overlapping ones joined.
 * This is Aho and Corasick's automaton, so its time grows with the size of the words plus that of the text, where
 * one search for each word would take their product. The trie grows only where a text leads, because the words may
 * fill megabytes and most texts hold none of them.
 */
export function wordFinder(words: Iterable<string>): (text: string) => Span[] {
  const root = prefixOf(0, [...words]);
  // Most characters of a long text begin no word, and their low byte shows that without a look into the trie.
  const mayBegin = new Uint8Array(256);
  for (const word of root.words) mayBegin[word.charCodeAt(0) & 255] = 1;
  return (text) => {
    const spans: Span[] = [];
    let prefix = root;
    for (let end = 1; end <= text.length; end++) {
      const character = text.charCodeAt(end - 1);
      if (prefix === root && mayBegin[character & 255] === 0) continue;
      prefix = advance(root, prefix, character);
      if (prefix.match === 0) continue;
      let start = end - prefix.match;
      for (let last = spans.at(-1); last && last.end > start; last = spans.at(-1)) {
        start = Math.min(start, last.start);
        spans.pop();
      }
      spans.push({ start, end });
    }
    return spans;
  };
}

/** Puts a mask in place of some spans, given in the order of their starts. Those that overlap get one mask. */
export function replaceSpans(text: string, spans: readonly Span[], mask: string): string {
  let [masked, position] = ["", 0];
  for (const { start, end } of spans) {
    if (start >= position) masked += text.slice(position, start) + mask;
    position = Math.max(position, end);
  }
  return masked + text.slice(position);
}

function prefixOf(length: number, words: string[]): Prefix {
  const isWord = words.some((word) => word.length === length);
  return { length, words, next: undefined, fallback: undefined, match: isWord ? length : 0 };
}

/** The longest prefix that the text ends with after one more character. */
function advance(root: Prefix, from: Prefix, character: number): Prefix {
  const unlinked: Prefix[] = [];
  let longest = root;
  for (let prefix: Prefix | undefined = from; prefix; prefix = prefix.fallback) {
    const child = childOf(prefix, character);
    if (child?.fallback) {
      longest = child;
      break;
    }
    if (child) unlinked.push(child);
  }
  for (const child of unlinked.reverse()) {
    child.fallback = longest;
    child.match ||= longest.match;
    longest = child;
  }
  return longest;
}

function childOf(prefix: Prefix, character: number): Prefix | undefined {
  const next = (prefix.next ??= childrenOf(prefix));
  if (next instanceof Map) return next.get(character);
  return next.words[0]?.charCodeAt(prefix.length) === character ? next : undefined;
}

function childrenOf({ length, words }: Prefix): Prefix | Map<number, Prefix> {
  const first = words[0]?.charCodeAt(length);
  const isOnePath = first !== undefined && words.every((word) => word.charCodeAt(length) === first);
  if (isOnePath) return prefixOf(length + 1, words);
  const groups = new Map<number, string[]>();
  for (const word of words) {
    if (word.length === length) continue;
    const group = groups.get(word.charCodeAt(length));
    if (group) group.push(word);
    else groups.set(word.charCodeAt(length), [word]);
  }
  return new Map([...groups].map(([character, group]) => [character, prefixOf(length + 1, group)]));
}
