const truths = /^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const falsehoods = /^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/;
const nulls = /^(|~|null|Null|NULL)$/;
const integer = /^([-+]?)(0x[\da-f]+|0b[01]+|0o?[0-7]+|[1-9]\d*)$/i;
const float = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;

/**
 * What an unquoted scalar means to Go's YAML library, which follows neither 1.1 nor 1.2:
 * `no` is false and `0755` is octal, but dates and `1:30` stay text.
 */
export function resolvePlainScalar(text: string): string | number | boolean | null {
  if (truths.test(text)) return true;
  if (falsehoods.test(text)) return false;
  if (nulls.test(text)) return null;
  if (!/^[-+.\d]/.test(text)) return text;

  const digits = text.replaceAll("_", "");
  const [, sign, magnitude] = integer.exec(digits) ?? [];
  if (magnitude !== undefined) {
    const value = Number(magnitude.replace(/^0(?=\d)/, "0o"));
    if (value < 2 ** 64) return sign === "-" ? -value : value;
  }
  return float.test(digits) && Number.isFinite(Number(digits)) ? Number(digits) : text;
}
