import { once } from 'node:events';
import http from 'node:http';
import type { IncomingMessage } from 'node:http';
import { z } from 'zod';
import { REPORT_PATH } from '../../core/wrap-names.ts';

const MAX_ANSWER = 4 * 2 ** 20;
const errorBody = z.object({ error: z.string(), message: z.string().optional() });

/** The gateway's own "no", as against a fault on the way or a page from a proxy in front of it. */
export class ReportError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** Posts to a gateway's report API. It uses node:http, since `fetch` would load undici. */
export class ReportClient {
  readonly #base: string;
  readonly #key: string;
  readonly #agent: http.Agent;

  constructor(url: string, key: string) {
    const { origin, protocol } = new URL(url);
    this.#base = origin + REPORT_PATH;
    this.#key = key;
    // Plain HTTP is for loopback alone, and a proxy would see the key.
    this.#agent =
      protocol === 'https:'
        ? new (process.getBuiltinModule('node:https').Agent)({ keepAlive: true, proxyEnv: process.env })
        : new http.Agent({ keepAlive: true });
  }

  /** Rejects unless the answer is a success in the form of `schema`. */
  async post<Answer>(
    path: string,
    json: string,
    schema: z.ZodType<Answer>,
    signal: AbortSignal,
  ): Promise<Answer> {
    const headers = { authorization: `Bearer ${this.#key}`, 'content-type': 'application/json' };
    const request = http.request(this.#base + path, { method: 'POST', agent: this.#agent, headers, signal });
    request.on('error', () => {}).end(json);
    const [response] = (await once(request, 'response')) as [IncomingMessage];
    const { statusCode = 0 } = response;
    const answer = await jsonOf(response);
    const refused = statusCode >= 400 ? errorBody.safeParse(answer).data : undefined;
    if (refused) throw new ReportError(statusCode, (refused.message ?? refused.error).slice(0, 300));
    const parsed = statusCode === 200 ? schema.safeParse(answer) : undefined;
    if (!parsed?.success) throw new Error(`the answer, with status ${statusCode}, is not that of a gateway`);
    return parsed.data;
  }

  close(): void {
    this.#agent.destroy();
  }
}

async function jsonOf(response: IncomingMessage): Promise<unknown> {
  let text = '';
  for await (const chunk of response.setEncoding('utf8')) {
    if ((text += chunk as string).length > MAX_ANSWER) throw new Error('the answer is too large');
  }
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
