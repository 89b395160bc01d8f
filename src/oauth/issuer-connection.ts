import { request } from 'undici';
import type { Dispatcher } from 'undici';
import { SECOND } from '../core/clock.ts';
import { HttpClient } from '../net/connections.ts';
import { isObject } from '../core/json.ts';
import type { JsonObject } from '../core/json.ts';

const TIMEOUT = 5 * SECOND;

/** The server answered, but not with a document. */
export class AnswerError extends Error {
  readonly status: number;
  /** The `error` of RFC 6749 section 5.2, or nothing. */
  readonly oauthError: string;

  constructor(url: string, status: number, oauthError = '') {
    super(`${url} answered ${status}${status === 200 ? ', but not with a JSON object' : ''}`);
    this.status = status;
    this.oauthError = oauthError;
  }
}

export interface Post {
  readonly authorization?: string;
  readonly form: Record<string, string>;
}

/** RFC 6749 section 2.3.1. */
export function asClient(
  { clientId = '', clientSecret = '' }: { clientId?: string | undefined; clientSecret?: string | undefined },
  style: 'basic' | 'post',
  form: Post['form'],
): Post {
  if (style === 'post') return { form: { ...form, client_id: clientId, client_secret: clientSecret } };
  const basic = btoa(`${encodeURIComponent(clientId)}:${encodeURIComponent(clientSecret)}`);
  return { form, authorization: `Basic ${basic}` };
}

/** HTTP requests to one issuer, limited in time and size. */
export class IssuerConnection {
  readonly #http: HttpClient;
  readonly #timeout: number;

  constructor(ca?: string, timeout = TIMEOUT) {
    this.#timeout = timeout;
    this.#http = new HttpClient(ca);
  }

  /** Redirects are not followed. */
  send(url: string, post?: Post): Promise<Dispatcher.ResponseData> {
    return request(url, {
      dispatcher: this.#http.to(url),
      signal: AbortSignal.timeout(this.#timeout),
      method: post ? 'POST' : 'GET',
      headers: {
        // Kubernetes serves its keys only under the type that RFC 7517 section 8.5 registers.
        accept: post ? 'application/json' : 'application/json, application/jwk-set+json',
        // Some firewalls in front of issuers refuse requests that have no user agent.
        'user-agent': 'gatehouse',
        authorization: post?.authorization,
        'content-type': post && 'application/x-www-form-urlencoded',
      },
      body: post && new URLSearchParams(post.form).toString(),
    });
  }

  async json(url: string, post?: Post): Promise<JsonObject> {
    const { statusCode, headers, body } = await this.send(url, post);
    // The parser's own error would quote the answer.
    const document = await body.json().catch((error: unknown) => {
      if (statusCode === 200 && !(error instanceof SyntaxError)) throw error;
    });
    if (statusCode === 200 && isObject(document)) return document;
    throw new AnswerError(url, statusCode, oauthErrorOf(document, headers['www-authenticate']));
  }

  /** Closes the connections, and aborts the requests in flight. */
  close(): Promise<void> {
    return this.#http.close();
  }
}

/** From the body or from a challenge. An endpoint's own words may quote a token, so only a plain code is kept. */
function oauthErrorOf(document: unknown, challenge: string | string[] = ''): string {
  const code = (isObject(document) && document.error) || /\berror="?([^",]*)/.exec(String(challenge))?.[1];
  return typeof code === 'string' && /^[a-z_]{1,32}$/.test(code) ? code : '';
}
