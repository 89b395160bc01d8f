import { useEffect, useState } from 'preact/hooks';
import type { Page } from '../admin/types.ts';
import { api, now, withQuery } from './api.ts';
import type { ApiResponse } from './api.ts';
import { useDraft } from './drafts.ts';

const INTERVAL = 1500;
const LONGEST_INTERVAL = 5000;
const HIDDEN_INTERVAL = 20_000;

export interface Live<Body> {
  /** The last good answer, which stays through an outage. */
  readonly data: Body | undefined;
  readonly failure: (ApiResponse<Body> & { ok: false }) | undefined;
  readonly refresh: () => void;
}

/** Polls a path. `settle` gives what to show, from a fresh answer and what is shown now. */
export function useLive<Body>(
  path: string | undefined,
  settle?: (fresh: Body, shown: Body) => Body,
): Live<Body> {
  const [state, setState] = useState<Partial<Live<Body>> & { path?: string }>({});
  const [turn, setTurn] = useState(0);

  useEffect(() => {
    if (path === undefined) return undefined;
    let last: ApiResponse<Body> | undefined;
    let timer: number | undefined;
    let latest = 0;
    const poll = async () => {
      clearTimeout(timer);
      const mine = ++latest;
      const began = performance.now();
      const answer = await api<Body>('GET', path, { last });
      if (mine !== latest) return;
      // The first answer follows something that the person did, so it is always shown.
      const settling = last && settle;
      if (answer.ok) last = answer;
      setState((before) => {
        const shown = before.path === path ? before.data : undefined;
        if (!answer.ok) return { path, data: shown, failure: answer };
        const data = settling && shown ? settling(answer.body, shown) : answer.body;
        return data === shown && !before.failure ? before : { path, data };
      });
      if (!answer.ok && answer.status === 404) return;
      // A slow response is polled less often, to spare the gateway.
      const pause = Math.min(Math.max(INTERVAL, 10 * (performance.now() - began)), LONGEST_INTERVAL);
      timer = window.setTimeout(() => void poll(), document.hidden ? HIDDEN_INTERVAL : pause);
    };
    const wake = () => void (document.hidden || poll());
    document.addEventListener('visibilitychange', wake);
    void poll();
    return () => {
      latest = -1;
      clearTimeout(timer);
      document.removeEventListener('visibilitychange', wake);
    };
  }, [path, turn]);

  const { data, failure } = state.path === path ? state : ({} as typeof state);
  return { data, failure, refresh: () => setTurn((before) => before + 1) };
}

type Item<Body> = Body extends Page<infer Each> ? Each : never;

export interface Paged<Body> extends Live<Body & { readonly waiting?: boolean }> {
  readonly number: number;
  readonly previous: (() => void) | undefined;
  readonly next: (() => void) | undefined;
}

/** Whether someone is about to press something in a list. On a touch screen, :hover stays on the last thing touched. */
const isAiming = () =>
  Boolean(
    document.querySelector(
      matchMedia('(hover: hover)').matches ? '.steady:hover, .steady :focus-visible' : '.steady:active',
    ),
  );

/** A live list, a page at a time. With `keyOf`, rows keep their places while the pointer is over them. */
export function usePaged<Body extends Page<unknown>>(
  base: string,
  query: Record<string, string | undefined> = {},
  keyOf?: (item: Item<Body>) => string,
): Paged<Body> {
  const list = withQuery(base, query);
  // The cursors are kept as a draft, so that Back returns to the same page.
  const trail = useDraft(`pages ${base}`);
  const [listed, ...earlier] = trail.value.split(' ');
  const cursors = listed === list ? earlier : [];
  const turnTo = (next: readonly string[]) => () => trail.set([list, ...next].join(' '));
  const live = useLive<Body>(withQuery(base, { ...query, cursor: cursors.at(-1) }), (fresh, shown) => {
    if (!keyOf || fresh === shown || shown.items.length === 0 || !isAiming()) return fresh;
    const [before, after] = [shown.items, fresh.items] as [Item<Body>[], Item<Body>[]];
    const byKey = new Map(after.map((item) => [keyOf(item), item]));
    const waiting = before.map(keyOf).join() !== after.map(keyOf).join();
    return { ...shown, items: before.map((item) => byKey.get(keyOf(item)) ?? item), waiting };
  });
  const nextCursor = live.data?.nextCursor;
  return {
    ...live,
    number: cursors.length + 1,
    previous: cursors.length > 0 ? turnTo(cursors.slice(0, -1)) : undefined,
    next: nextCursor ? turnTo([...cursors, nextCursor]) : undefined,
  };
}

/** The gateway's time. The component renders again each second. */
export function useNow(): number {
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => tick(Date.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  return now();
}

/** Debounces a value, so that typing does not send a request for every key. */
export function useSettled<Value>(value: Value): Value {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), 200);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}
