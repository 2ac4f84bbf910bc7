// SPDY/3's header blocks: lists of names and values, in one zlib stream for each direction of a connection.
import { constants, deflateRawSync, deflateSync, inflateRawSync } from "node:zlib";

const dictionaryWords =
  "options head post put delete trace accept accept-charset accept-encoding accept-language accept-ranges age " +
  "allow authorization cache-control connection content-base content-encoding content-language content-length " +
  "content-location content-md5 content-range content-type date etag expect expires from host if-match " +
  "if-modified-since if-none-match if-range if-unmodified-since last-modified location max-forwards pragma " +
  "proxy-authenticate proxy-authorization range referer retry-after server te trailer transfer-encoding upgrade " +
  "user-agent vary via warning www-authenticate method get status";

const dictionaryText =
  "100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505" +
  "203 Non-Authoritative Information204 No Content301 Moved Permanently400 Bad Request401 Unauthorized" +
  "403 Forbidden404 Not Found500 Internal Server Error501 Not Implemented503 Service Unavailable" +
  "Jan Feb Mar Apr May Jun Jul Aug Sept Oct Nov Dec 00:00:00 Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMT" +
  "chunked,text/html,image/png,image/jpg,image/gif,application/xml,application/xhtml+xml,text/plain," +
  "text/javascript,publicprivatemax-age=gzip,deflate,sdchcharset=utf-8charset=iso-8859-1,utf-,*,enq=0.";

/** The specification fixes these 1,423 bytes, with which both ends prime zlib. */
const dictionary = Buffer.concat([
  ...[...dictionaryWords.split(" "), "200 OK", "version", "HTTP/1.1", "url", "public"]
    .concat("set-cookie", "keep-alive", "origin")
    .flatMap((word) => [uint32(word.length), Buffer.from(word)]),
  Buffer.from(dictionaryText),
]);

const finishFlush = constants.Z_SYNC_FLUSH;
const zlibHeaderBytes = 6;
const windowBytes = 32 * 1024;

export function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

/**
 * The header blocks of one connection. Node's zlib streams are asynchronous, and frames must be handled in order. So
 * each block is inflated by itself, with all that came before it as the dictionary.
 */
export class HeaderBlocks {
  #history: Buffer | undefined;
  #hasWritten = false;

  read(block: Buffer): Map<string, string> {
    const history = this.#history ?? dictionary;
    const deflated = this.#history ? block : block.subarray(zlibHeaderBytes);
    const bytes = inflateRawSync(deflated, { dictionary: history, finishFlush });
    this.#history = Buffer.concat([history, bytes]).subarray(-windowBytes);

    let at = 4;
    const nextText = () => {
      const start = at + 4;
      at = start + bytes.readUInt32BE(at);
      return bytes.toString("utf8", start, at);
    };
    const headers = new Map<string, string>();
    for (let left = bytes.readUInt32BE(); left > 0; left--) headers.set(nextText(), nextText());
    return headers;
  }

  /** The next block to send. A kubelet's replies have no headers. */
  empty(): Buffer {
    const block = this.#hasWritten
      ? deflateRawSync(uint32(0), { finishFlush })
      : deflateSync(uint32(0), { dictionary, finishFlush });
    this.#hasWritten = true;
    return block;
  }
}
