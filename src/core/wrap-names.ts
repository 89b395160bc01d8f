/** A wrap's name. It has no comma, so that a list in a control can hold it. */
export const WRAP_NAME = /^[\p{L}\p{N}](?:[\p{L}\p{M}\p{N} ._@+()-]{0,62}[\p{L}\p{M}\p{N})])?$/u;
export const WRAP_NAME_RULE = 'up to 64 letters, digits, spaces and . _ @ + ( ) -';

/** What a wrap's key holds, and all that it may hold. */
export const REPORT_PERMISSION = 'gatehouse:report';
export const REPORT_PATH = '/report/v1';
/** For the request that holds a call, whose arguments may be a whole file. In bytes. */
export const MAX_HELD_BODY = 2 ** 20;

/** No upstream of the config has a colon in its name, so what is granted or spent here reaches none of them. */
export const wrapUpstream = (key: string, name: string) => `wrap:${key}/${name}`;

/** The name of the key, for an upstream that is a wrap. */
export const keyOfWrap = (upstream: string) => /^wrap:([^/]+)\/./.exec(upstream)?.[1];
