import type { ErrorBody } from '../admin/types.ts';

export type ApiResponse<Body> =
  | { readonly ok: true; readonly body: Body; readonly tag: string | null }
  | ({ readonly ok: false; readonly status: number } & ErrorBody);

interface ApiRequest<Body> {
  /** JSON text is sent as it is, so that a long number that someone typed keeps its digits. */
  readonly body?: object | string;
  readonly token?: string;
  /** The previous response, which is returned again if the resource has not changed. */
  readonly last?: ApiResponse<Body> | undefined;
}

const TIMEOUT = 15_000;
const UNREACHABLE = {
  ok: false,
  status: 0,
  error: 'unreachable',
  message: 'the gateway does not answer.',
} as const;

export const sessionEnded = new EventTarget();
let skew = 0;
let renewing: Promise<ApiResponse<unknown>> | undefined;

/** The time at the gateway, which is what a hold expires by. */
export const now = () => Date.now() + skew;

/** One request to a path under /admin. It never rejects. */
export async function send<Body>(
  method: string,
  path: string,
  { body, token, last }: ApiRequest<Body> = {},
): Promise<ApiResponse<Body>> {
  try {
    const headers = new Headers({ 'gatehouse-console': '1' });
    if (token) headers.set('authorization', `Bearer ${token}`);
    if (body) headers.set('content-type', 'application/json');
    if (last?.ok && last.tag) headers.set('if-none-match', last.tag);
    const text = typeof body === 'object' ? JSON.stringify(body) : body;
    const response = await fetch(`/admin${path}`, {
      method,
      headers,
      body: text,
      signal: AbortSignal.timeout(TIMEOUT),
    });
    const ahead = Date.parse(response.headers.get('date') ?? '') - Date.now();
    skew = Math.abs(ahead) > 3000 ? ahead : 0;
    const { ok, status } = response;
    if (status === 304 && last) return last;
    const sent: unknown = status === 204 ? undefined : await response.json();
    if (ok) return { ok, body: sent as Body, tag: response.headers.get('etag') };
    const { error, message = `the gateway answered ${status}.`, problems } = sent as Partial<ErrorBody>;
    return { ok, status, error: error ?? 'unknown', message, problems };
  } catch {
    return UNREACHABLE;
  }
}

/** Whether a failure says nothing about the session. */
export const isPassing = ({ status }: { status: number }) => status === 0 || status === 429 || status >= 500;

/** A request to the admin API. A token that has expired is renewed once, where the issuer allows that. */
export async function api<Body>(
  method: string,
  path: string,
  request?: ApiRequest<Body>,
): Promise<ApiResponse<Body>> {
  let answer = await send(method, `/api${path}`, request);
  if (!answer.ok && answer.error === 'invalid_token') {
    const renewed = await (renewing ??= renew().finally(() => (renewing = undefined)));
    if (renewed.ok) answer = await send(method, `/api${path}`, request);
    // The issuer or a proxy may have failed only this once, so the next request tries again.
    else if (isPassing(renewed)) answer = renewed;
  }
  const isShutOut = !answer.ok && (answer.status === 401 || (answer.status === 403 && path === '/me'));
  if (isShutOut) sessionEnded.dispatchEvent(new Event('end'));
  return answer;
}

/** A refresh token may be good only once, so tabs take turns. */
async function renew(): Promise<ApiResponse<unknown>> {
  const ask = () => send('POST', '/session/renewal');
  return isSecureContext ? navigator.locks.request('gatehouse renewal', ask) : ask();
}

export function withQuery(path: string, fields: Record<string, string | undefined>): string {
  const given = Object.entries(fields).flatMap(([name, value]) => (value?.trim() ? [[name, value]] : []));
  return given.length > 0 ? `${path}?${new URLSearchParams(given).toString()}` : path;
}

export const controlPath = (name: string) => `/controls/${encodeURIComponent(name)}`;
