/** Milliseconds since the epoch. Passed in wherever time decides something, so that tests can move it. */
export type Clock = () => number;

/** Milliseconds since any start. It never steps, so it measures the durations that one process keeps. */
export type Monotonic = () => number;

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

export const isoTime = (time: number) => new Date(time).toISOString();
