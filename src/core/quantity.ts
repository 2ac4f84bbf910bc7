/*
 * Kubernetes' quantities, such as `500m` and `1.5Gi`. The server keeps nine decimal places, so an amount is held as a
 * bigint of billionths, and no arithmetic passes through a float.
 */
import { UsageError } from "./errors.js";

/** A `QuantityValue`, a text such as `"500m"`, a number or a bigint. */
type Amount = QuantityValue | string | number | bigint;

/** An exact, immutable amount, as `quantity` gives it. Results keep the notation of the first operand that is not 0. */
export interface QuantityValue {
  /** Gives the sum. */
  add(other: Amount): QuantityValue;
  /** Gives the difference. */
  subtract(other: Amount): QuantityValue;
  /** Gives the product. The factor counts as the decimal that it prints as, so 0.1 is exactly a tenth. */
  multiply(factor: number | bigint): QuantityValue;
  /**
   * Gives -1 if this is less than the other, 0 if they are equal in any notation, and 1 if it is more. Operators such
   * as `<` throw.
   */
  compare(other: Amount): -1 | 0 | 1;
  /** Gives the nearest number, in whole units such as bytes or cores. */
  toNumber(): number;
  /** Gives whole units. A fraction is rounded away from zero, as Kubernetes does. */
  toBigInt(): bigint;
  /** Gives the canonical text, which the server stores unchanged. */
  toString(): string;
  /** Gives the same text as `toString`. */
  toJSON(): string;
}

/** As in `1Ki`, `1k` and `1e3`. */
type Notation = "binary" | "decimal" | "exponent";

const binarySuffixes = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const decimalSuffixes = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const syntax = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:([KMGTPE]i)|[eE]([+-]?\d+)|([numkMGTPE]?))$/;

const places = 9;
const unit = 10n ** BigInt(places);
/** The server lowers any greater amount in binary notation to this one. */
const largestBinary = (2n ** 63n - 1n) * unit;
/** There is no suffix for 1000E, and the server would store it as 1. */
const tooLarge = 10n ** 21n * unit;
/** These two bound the work that a text from a cluster can cause. */
const longestText = 100;
const largestExponent = 999;

/**
 * Reads a quantity, such as `"1.5Gi"`, `"500m"` or `2`. It throws a `UsageError` for anything else. The text may have
 * 100 characters and an exponent within ±999, and the amount must be less than 1000E.
 *
 * Like the API server, it rounds away from zero at nine decimal places, and lowers a binary amount of `8Ei` or more to
 * 2⁶³ − 1. A fraction of a byte is written in thousandths, so pass a product through `toBigInt` before you use it as a
 * size.
 *
 * Use `compare` to tell whether an amount has changed, because texts can differ. `1Ki` equals `1024`, and the server
 * keeps a few spellings as they came, such as `+1`. In lists of resources, such as a container's `requests`, the server
 * also rounds up to `1m`.
 */
export function quantity(value: Amount): QuantityValue {
  return read(value);
}

class ExactQuantity implements QuantityValue {
  readonly #nanos: bigint;
  readonly #notation: Notation;
  /** This is an ordinary field so that `console.log` shows it, and a test's `toEqual` tells two amounts apart. */
  readonly text: string;

  constructor(nanos: bigint, notation: Notation) {
    if (abs(nanos) >= tooLarge) {
      throw new UsageError("quantity: the amount is too large. Keep it between -1000E and 1000E.");
    }
    this.#nanos = nanos;
    this.#notation = notation;
    this.text = format(nanos, notation);
    Object.freeze(this);
  }

  add(other: Amount): QuantityValue {
    return this.#plus(read(other), 1n);
  }

  subtract(other: Amount): QuantityValue {
    return this.#plus(read(other), -1n);
  }

  multiply(factor: number | bigint): QuantityValue {
    if (typeof factor !== "bigint" && !Number.isFinite(factor)) {
      throw new UsageError("quantity: multiply takes a finite number or a bigint, such as 3 or 0.75.");
    }
    const { digits, exponent } = parse(String(factor));
    return new ExactQuantity(shift(this.#nanos * digits, exponent), this.#notation);
  }

  compare(other: Amount): -1 | 0 | 1 {
    const difference = this.#nanos - read(other).#nanos;
    return difference < 0n ? -1 : difference > 0n ? 1 : 0;
  }

  toNumber(): number {
    return Number(`${this.#nanos}e-${places}`);
  }

  toBigInt(): bigint {
    return shift(this.#nanos, -places);
  }

  toString(): string {
    return this.text;
  }

  toJSON(): string {
    return this.text;
  }

  /** TypeScript allows `a < b` on objects, which would compare the texts and find 10Gi less than 9Gi. */
  [Symbol.toPrimitive](hint: string): string {
    if (hint !== "number") return this.text;
    throw new UsageError("quantity: operators such as < do not work on it. Use compare() or toNumber().");
  }

  #plus(other: ExactQuantity, sign: bigint): QuantityValue {
    const notation = this.#nanos === 0n ? other.#notation : this.#notation;
    return new ExactQuantity(this.#nanos + sign * other.#nanos, notation);
  }
}

function read(value: unknown): ExactQuantity {
  if (value instanceof ExactQuantity) return value;
  if (typeof value !== "string" && typeof value !== "number" && typeof value !== "bigint") {
    throw new UsageError(
      `quantity: expected a string such as "1Gi" or a number, but got ${value === null ? "null" : typeof value}.`,
    );
  }
  const { digits, exponent, notation } = parse(String(value));
  const nanos = shift(digits, exponent + places);
  const isCapped = notation === "binary" && abs(nanos) > largestBinary;
  return new ExactQuantity(isCapped ? signOf(nanos) * largestBinary : nanos, notation);
}

/** The text's amount is exactly `digits` times ten to the `exponent`. */
function parse(text: string): { digits: bigint; exponent: number; notation: Notation } {
  if (text.length > longestText) {
    throw new UsageError(`quantity: the text has ${text.length} characters. Use at most ${longestText}.`);
  }
  const match = syntax.exec(text);
  if (!match) {
    throw new UsageError(
      `quantity: ${JSON.stringify(text)} is not a quantity. Write it like "500m", "2", "1.5Gi" or "1e6".`,
    );
  }
  const [, sign = "", whole = "", fraction = "", binary, power, decimal = ""] = match;
  const digits = BigInt(sign + whole + fraction);
  if (binary !== undefined) {
    const multiple = 1024n ** BigInt(binarySuffixes.indexOf(binary));
    return { digits: digits * multiple, exponent: -fraction.length, notation: "binary" };
  }
  const exponent = power === undefined ? 3 * decimalSuffixes.indexOf(decimal) - places : Number(power);
  if (Math.abs(exponent) > largestExponent) {
    throw new UsageError(
      `quantity: the exponent of "${text}" is out of range. Keep it within ±${largestExponent}.`,
    );
  }
  return {
    digits,
    exponent: exponent - fraction.length,
    notation: power === undefined ? "decimal" : "exponent",
  };
}

/** Uses the largest suffix that leaves a whole number. */
function format(nanos: bigint, notation: Notation): string {
  if (nanos === 0n) return "0";
  // An amount that no binary suffix fits is written as a decimal one, which is how the server would read it back.
  if (notation === "binary" && nanos % (1024n * unit) === 0n && abs(nanos) <= largestBinary) {
    const { rest, times } = factorOut(nanos / unit, 1024n);
    return `${rest}${binarySuffixes[times] ?? ""}`;
  }
  const { rest, times } = factorOut(nanos, 1000n);
  if (notation !== "exponent") return `${rest}${decimalSuffixes[times] ?? ""}`;
  const exponent = 3 * times - places;
  return exponent === 0 ? `${rest}` : `${rest}e${exponent}`;
}

function factorOut(amount: bigint, base: bigint): { rest: bigint; times: number } {
  let rest = amount;
  let times = 0;
  for (; rest % base === 0n; rest /= base) times++;
  return { rest, times };
}

/** Multiplies by a power of ten. Like the server, it rounds away from zero, so that a little never becomes nothing. */
function shift(amount: bigint, exponent: number): bigint {
  const power = 10n ** BigInt(Math.abs(exponent));
  return exponent >= 0 ? amount * power : signOf(amount) * ((abs(amount) + power - 1n) / power);
}

function signOf(amount: bigint): bigint {
  return amount < 0n ? -1n : 1n;
}

function abs(amount: bigint): bigint {
  return amount < 0n ? -amount : amount;
}
