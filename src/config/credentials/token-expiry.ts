import { formatTime } from "../../core/clock.js";
import { isRecord } from "../../core/json.js";
import type { User } from "../config.js";

/** When a JWT says that it expires. Its signature is the server's to check. */
export function expiryOf(token: string): Date | undefined {
  try {
    const claims: unknown = JSON.parse(Buffer.from(token.split(".")[1] ?? "", "base64url").toString());
    return isRecord(claims) && typeof claims.exp === "number" ? new Date(claims.exp * 1000) : undefined;
  } catch {
    return undefined;
  }
}

/** The remedy for a 401, if the token has run out and nothing will replace it. Logging in again is not enough. */
export function expiredTokenRemedy(user: User | undefined, now: Date): string | undefined {
  const expiry = user?.token && !user.tokenFile ? expiryOf(user.token) : undefined;
  const hasExpired = expiry && expiry <= now;
  if (!hasExpired) return undefined;
  return (
    `The token expired at ${formatTime(expiry)}, and keelson refreshes neither a fixed token nor an oidc ` +
    "auth-provider's. Restart with a new one, or use a tokenFile or an exec plugin such as `kubectl oidc-login`."
  );
}
