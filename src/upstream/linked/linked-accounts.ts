import type { Actor } from '../../core/principal.ts';
import { Refusal } from '../../core/refusal.ts';
import { noCredential } from '../credentials/credentials.ts';
import type {
  CallerCredentials,
  CredentialContext,
  Credentials,
  HeaderList,
  Sender,
} from '../credentials/credentials.ts';
import { valueOfHeader } from '../transports/answer-writer.ts';
import type { Exchange, OutboundMessage, SendContext, Sink, Transport } from '../transports/transport.ts';
import type { LinkedToken, LinkTarget } from './target.ts';

const NO_LOGIN = noCredential('auth.link needs login, which takes effect only after a restart');
const SCHEME = 'Bearer ';

/** Each caller's own token, from the account that they have linked. */
export class LinkedAccounts implements CallerCredentials {
  readonly header = 'authorization';
  readonly target: LinkTarget;
  readonly #headers = new WeakMap<LinkedToken, HeaderList>();
  readonly #context: CredentialContext;

  constructor(target: LinkTarget, context: CredentialContext) {
    this.target = target;
    this.#context = context;
  }

  get({ principal }: Sender): Credentials {
    const found = this.#context.links?.()?.get(principal, this.target) ?? NO_LOGIN;
    return found instanceof Promise ? found.then((token) => this.#headersOf(token)) : this.#headersOf(found);
  }

  onBehalfOf(owner: Actor): HeaderList | undefined {
    const token = this.#context.links?.()?.peek(owner, this.target);
    return token && this.#carrying(token);
  }

  /** The same way to the server, on which a refused token is refreshed or must be linked again. Nothing is sent twice. */
  watch(transport: Transport): Transport {
    return {
      send: (message, context, sink) => this.#send(transport, message, context, sink),
      close: () => transport.close(),
    };
  }

  #send(transport: Transport, message: OutboundMessage, context: SendContext, sink: Sink): Exchange {
    const links = this.#context.links?.();
    if (!links) return transport.send(message, context, sink);
    const { principal } = context.sender;
    let isAborted = false;
    const refuse = (verdict: Promise<Refusal>) =>
      void verdict.then((refusal) => isAborted || sink.fail(refusal));
    const exchange = transport.send(message, context, {
      begin: (head) => {
        const scopes = head.challenge === undefined ? undefined : scopesWanted(head.challenge);
        if (!scopes) return sink.begin(head);
        exchange.abort();
        refuse(links.lacks(principal, this.target, scopes));
      },
      message: (bytes, event) => sink.message(bytes, event),
      buffered: (bytes) => sink.buffered(bytes),
      end: () => sink.end(),
      fail: (refusal) => {
        if (refusal.reason !== 'upstream_unauthorized') return sink.fail(refusal);
        const sent = valueOfHeader(context.headers, this.header) ?? '';
        refuse(links.rejected(principal, this.target, sent.slice(SCHEME.length)));
      },
    });
    return {
      pause: () => exchange.pause(),
      resume: () => exchange.resume(),
      abort() {
        isAborted = true;
        exchange.abort();
      },
    };
  }

  #headersOf(found: LinkedToken | Refusal): HeaderList | Refusal {
    return found instanceof Refusal ? found : this.#carrying(found);
  }

  #carrying(token: LinkedToken): HeaderList {
    return this.#headers.getOrInsertComputed(token, () =>
      this.#context.headersWith(this.header, SCHEME + token.accessToken),
    );
  }
}

/** RFC 6750 section 3.1. Nothing, if the challenge is about something else. */
function scopesWanted(challenge: string): string[] | undefined {
  if (!/\berror="?insufficient_scope\b/.test(challenge)) return undefined;
  const [, quoted, bare] = /\bscope=(?:"([^"]*)"|([^\s,]+))/.exec(challenge) ?? [];
  return (quoted ?? bare ?? '').split(' ').filter((scope) => /^[!#-[\]-~]{1,200}$/.test(scope));
}
