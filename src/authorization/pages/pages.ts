import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { principalKey } from '../../core/principal.ts';
import type { Identity } from '../../core/principal.ts';
import { SignInFailure } from '../failure.ts';
import type { Login } from '../login/login.ts';
import { SESSION_LASTS } from '../login/sessions.ts';
import type { ProtectedResource, SignInServices } from '../services.ts';
import { html, sentence } from './html.ts';
import type { Fragment, Markup } from './html.ts';

/** A request of someone who is logged in. */
export interface PageRequest {
  readonly person: Identity;
  readonly request: FastifyRequest;
  readonly reply: FastifyReply;
  /** The fields of a posted form. */
  readonly fields: URLSearchParams;
  /** A form that posts to `action`, with the proof that it came from this person's own page. */
  readonly form: (action: string, content: Fragment) => Markup;
}

export interface PageContent {
  readonly title: string;
  readonly body: Fragment;
  /** For a page that asks one question or says one thing. */
  readonly narrow?: boolean;
}

/** A page to show, a URL to go to, or what went wrong. */
export type PageAnswer = PageContent | string | SignInFailure;
type PageHandler = (page: PageRequest) => PageAnswer | Promise<PageAnswer>;

/** A part of a page. It gives nothing where it has nothing to say. `endpoints` are those that the page is about. */
export type PageSection = (
  page: PageRequest,
  endpoints: readonly ProtectedResource[],
) => Fragment | Promise<Fragment>;

const STALE_FORM = new SignInFailure(403, 'this page has expired, or is from another browser. Start again.');

/** The gateway's own pages: who may see them, their frame, and where a feature adds its part to one. */
export class Pages {
  /** Shown on `/connect` below the servers, in this order. */
  readonly connectSections: PageSection[] = [];
  /** Shown on the consent page, above its buttons. */
  readonly consentSections: PageSection[] = [];
  readonly login: Login;
  readonly #server: FastifyInstance;
  readonly #services: SignInServices;

  constructor(server: FastifyInstance, login: Login, services: SignInServices) {
    this.#server = server;
    this.login = login;
    this.#services = services;
  }

  /** Adds a page. Someone who is not logged in is logged in first, unless `otherwise` is to be their answer. */
  get(url: string, handler: PageHandler, otherwise?: SignInFailure): void {
    this.#server.get(url, async (request, reply) => {
      const person = await this.login.personOf(request);
      if (!person)
        return this.answer(reply, otherwise ?? (await this.login.beginForPage(reply.raw, pathOf(request))));
      const page = this.#pageRequest(person, request, reply);
      return this.answer(reply, await handler(page), page);
    });
  }

  /** Adds the target of a `form`. */
  post(url: string, handler: PageHandler): void {
    const { publicUrl, keyring, clock } = this.#services;
    this.#server.post(url, async (request, reply) => {
      const { origin = publicUrl } = request.headers;
      const person = origin === publicUrl && (await this.login.personOf(request));
      if (!person) return this.answer(reply, STALE_FORM);
      const page = this.#pageRequest(person, request, reply);
      const endsAt = Number(keyring.open(proofBinding(person), page.fields.get('proof') ?? ''));
      return this.answer(reply, endsAt > clock() ? await handler(page) : STALE_FORM, page);
    });
  }

  answer(reply: FastifyReply, answer: PageAnswer, page?: PageRequest): FastifyReply {
    if (typeof answer === 'string') return reply.redirect(answer, 303);
    if (answer instanceof SignInFailure) reply.code(answer.status);
    return reply.type('text/html; charset=utf-8').send(this.render(answer, page));
  }

  render(content: PageContent | SignInFailure, page?: PageRequest): string {
    const { title, body, narrow } = content instanceof SignInFailure ? this.#failure(content) : content;
    const account =
      page &&
      html`<span class="clip muted">${page.person.email ?? page.person.sub}</span>
        ${page.form('/connect/sign-out', html`<button class="quiet">Sign out</button>`)}`;
    return html`<!doctype html>
      <html lang="en">
        <head>
          <meta charset="utf-8" />
          <meta name="viewport" content="width=device-width, initial-scale=1" />
          <title>${title} · Gatehouse</title>
          <link rel="icon" href="/connect/icon.svg" />
          <link rel="stylesheet" href="/connect/connect.css" />
          <script type="module" src="/connect/connect.js"></script>
        </head>
        <body>
          <header class="bar">
            <a class="brand" href="/connect"
              ><img src="/connect/icon.svg" alt="" width="26" height="26" />Gatehouse</a
            >
            <div class="account">${!narrow && account}</div>
          </header>
          <main class="${narrow ? 'narrow' : 'roomy'}">
            <h1>${title}</h1>
            ${body}
          </main>
        </body>
      </html>`.text;
  }

  /** Where to ask for access, if the config says. */
  help(): Fragment {
    const { help } = this.#services.settings();
    return help && html`For access or help, see <a href="${help}">${help}</a>.`;
  }

  #failure({ message }: SignInFailure): PageContent {
    const body = html`<p class="callout bad" role="alert">${sentence(message)}</p>
      <p class="muted">${this.help()}</p>`;
    return { title: 'That did not work', body, narrow: true };
  }

  #pageRequest(person: Identity, request: FastifyRequest, reply: FastifyReply): PageRequest {
    const { keyring, clock } = this.#services;
    const proof = keyring.seal(proofBinding(person), `${clock() + SESSION_LASTS}`);
    const form = (action: string, content: Fragment) =>
      html`<form method="post" action="${action}">
        <input type="hidden" name="proof" value="${proof}" />${content}
      </form>`;
    const fields = new URLSearchParams(Buffer.isBuffer(request.body) ? request.body.toString() : '');
    return { person, request, reply, fields, form };
  }
}

export const renderSections = (sections: readonly PageSection[], ...about: Parameters<PageSection>) =>
  Promise.all(sections.map(async (section) => section(...about)));

const proofBinding = (person: Identity) => `form 1 ${principalKey(person)}`;
/** A request line may name a whole URL, of which only the path and the query are taken. */
function pathOf({ url }: FastifyRequest): string {
  const { pathname, search } = new URL(url, 'http://gateway');
  return (pathname + search).slice(0, 1000);
}
