import { foldCase } from '../../core/text/fold.ts';
import { actorOf, principalKey } from '../../core/principal.ts';
import type { Actor, Identity, Principal } from '../../core/principal.ts';
import { SELF } from '../../policy/evaluate/obligations.ts';
import type { Obligations } from '../../policy/evaluate/obligations.ts';
import type { Approval } from './approval-records.ts';
import type { Context } from '../context.ts';

/** Someone who decides, with what their token says. */
export interface Decider extends Principal {
  readonly identity: Identity;
}

type Holder = Actor & Pick<Principal, 'permissions'>;

const bindingOf = ({ id }: Approval) => `approval-decider/${id}`;

/** Says who may decide an approval, and whose decision still counts. */
export class Deciders {
  readonly #context: Context;

  constructor(context: Context) {
    this.#context = context;
  }

  isCaller({ principal }: Approval, person: Actor): boolean {
    const { personKey } = this.#context;
    return principalKey(principal) === principalKey(person) || personKey(principal) === personKey(person);
  }

  mayDecide(approval: Approval, person: Holder, lists = approval.approvers): boolean {
    const callerMay = lists.every((list) => list.includes(SELF));
    if (this.isCaller(approval, person)) return callerMay;
    // A key's person is its owner, whose sub counts at any issuer as the caller's own does.
    const mayOwn = this.#context.personKey(approval.principal).endsWith(` ${person.sub}`);
    if (!callerMay && (mayOwn || mayBeOnePerson(approval.principal, person))) return false;
    const holds = (needed: string) => person.permissions.some((held) => held === needed || held === '*');
    return lists.every((list) => list.some((entry) => entry !== SELF && holds(entry)));
  }

  seal(approval: Approval, { identity }: Decider): string {
    return this.#context.keyring.seal(bindingOf(approval), JSON.stringify(identity));
  }

  /** Who gave the grant, if the policy in force would let them give it now. */
  approverOf(grant: Approval, { approvers }: Obligations): Actor | undefined {
    const { keyring, policy } = this.#context;
    const text = keyring.open(bindingOf(grant), grant.deciderIdentity ?? '');
    if (text === undefined) return undefined;
    const identity = JSON.parse(text) as Identity;
    const permissions = policy.permissionsOf(identity);
    const stillMay = permissions && this.mayDecide(grant, { ...identity, permissions }, approvers);
    return stillMay ? actorOf(identity) : undefined;
  }
}

/** The config may not say that two issuers, or two applications at one, know the same people. So a like sub or email counts. */
function mayBeOnePerson(one: Actor, other: Actor): boolean {
  const [email, otherEmail] = [one, other].map((each) => each.email && foldCase(each.email));
  return one.sub === other.sub || (Boolean(email) && email === otherEmail);
}
