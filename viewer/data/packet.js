// The form in which data arrives: see src/output/view/packet.h.

/** @typedef {[offset: number, size: number, ticks?: number]} Slice */

/**
 * @param {Uint8Array<ArrayBuffer>} compressed
 * @returns {Promise<{head: any, body: Uint8Array}>}
 */
export async function unpack(compressed) {
  const source = new ReadableStream({
    start(controller) {
      controller.enqueue(compressed);
      controller.close();
    },
  });
  const stream = source.pipeThrough(new DecompressionStream('deflate'));
  const bytes = await new Response(stream).arrayBuffer();
  const size = new DataView(bytes).getUint32(0, true);
  const head = JSON.parse(new TextDecoder().decode(new Uint8Array(bytes, 4, size)));
  return { head, body: new Uint8Array(bytes, 4 + size) };
}

/** @param {string} base64 */
export function bytesOf(base64) {
  const { fromBase64 } = /** @type {{fromBase64?: (text: string) => Uint8Array<ArrayBuffer>}} */ (
    Uint8Array
  );
  if (fromBase64) return fromBase64(base64);
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

export class Reader {
  /**
   * @param {Uint8Array} body
   * @param {Slice} slice
   */
  constructor(body, [offset, size]) {
    this.body = body;
    this.at = offset;
    this.end = offset + size;
  }

  get more() {
    return this.at < this.end;
  }

  /** LEB128. Shifts would stop at 32 bits. */
  number() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.body[this.at++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  }

  signed() {
    const code = this.number();
    return code % 2 ? -(code + 1) / 2 : code / 2;
  }
}
