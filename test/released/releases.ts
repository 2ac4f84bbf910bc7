/** The full hash of every released commit, oldest first. A release is never taken off this list. */
export const releases = ["62552ab28634b4a850fac5a5cdf7e668b06dad50"];
