/** Remembers a key for as long as its object lives, which keeps hashing off the path of a call. */
export function keyPer<Source extends object, Key>(derive: (source: Source) => Key): (source: Source) => Key {
  const known = new WeakMap<Source, Key>();
  return (source) => known.getOrInsertComputed(source, derive);
}
