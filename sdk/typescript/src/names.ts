// A file name is any bytes. In a string, each byte that is not UTF-8 is the lone surrogate U+DC00 plus that byte, as in Python.

const strayByte = /([\udc80-\udcff])/u;
const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

export function bytesOf(name: string): number[] {
  return name.split(strayByte).flatMap((part, i) => (i % 2 ? [part.charCodeAt(0) - 0xdc00] : [...new TextEncoder().encode(part)]));
}

/** Percent-encodes text for a query. */
export function inQuery(text: string): string {
  const escape = (byte: number): string => "%" + byte.toString(16).padStart(2, "0");
  return bytesOf(text).map((byte) => (/[\w./-]/.test(String.fromCharCode(byte)) ? String.fromCharCode(byte) : escape(byte))).join("");
}

/** Returns a name's bytes in base64, if JSON could not carry them. */
export function inBase64(name: string): string | undefined {
  return strayByte.test(name) ? btoa(String.fromCharCode(...bytesOf(name))) : undefined;
}

/** Returns the name whose bytes the server has given apart, if it has. */
export function exact(name: string, base64: string | undefined): string {
  return base64 ? textOf(Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0))) : name;
}

/** The reverse of bytesOf. */
export function textOf(bytes: Uint8Array): string {
  let text = "";
  for (let at = 0; at < bytes.length; ) {
    const first = bytes[at]!;
    const length = first < 0xc0 ? 1 : first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
    try {
      text += first < 0x80 ? String.fromCharCode(first) : decoder.decode(bytes.subarray(at, at + length));
      at += length;
    } catch {
      text += String.fromCharCode(0xdc00 + first);
      at += 1;
    }
  }
  return text;
}
