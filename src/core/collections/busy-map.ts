/**
 * A map whose entries come and go with each request. V8 links a map's outgrown tables to their successors,
 * so once one has reached the old generation, everything that passes through the map follows it there.
 * Starting a new map now and then breaks that chain, and takes most of the collector's work away.
 */
export class BusyMap<Key, Value> {
  #map = new Map<Key, Value>();
  #deletions = 0;

  get(key: Key): Value | undefined {
    return this.#map.get(key);
  }

  set(key: Key, value: Value): void {
    this.#map.set(key, value);
  }

  delete(key: Key): void {
    if (!this.#map.delete(key) || ++this.#deletions < 2 * this.#map.size + 64) return;
    this.#map = new Map(this.#map);
    this.#deletions = 0;
  }

  /** The values as they are now. */
  values(): Value[] {
    return [...this.#map.values()];
  }
}
