import { isObject } from '../../core/json.ts';
import type { JsonObject } from '../../core/json.ts';
import type { Identity } from '../../core/principal.ts';
import type { Refusal } from '../../core/refusal.ts';
import type { Control, ControlView } from '../types.ts';
import { endpoint } from './route.ts';
import type { AdminRoute } from './route.ts';
import { bodyProblems, Failure, invalid, isRefused, notFound } from '../failure.ts';
import { jsonObject, pageQuery } from './requests.ts';
import type { AdminServices } from '../services.ts';

const NEEDS_VIEW = new Failure('forbidden', 'a preview names callers, so it needs gatehouse:view too.');

const removed = (what: string, outcome: boolean | Refusal) =>
  outcome === true ? undefined : outcome || notFound(what);

export function controlEndpoints(services: AdminServices): AdminRoute[] {
  const { operator, checkControl, previewControl } = services;

  /** The warnings about a control, unless it has errors. */
  function review(name: string, guard: JsonObject, author: Identity) {
    if (guard.name !== undefined && guard.name !== name)
      return invalid([{ path: ['name'], message: 'differs from the name in the path' }]);
    const problems = checkControl(name, guard, author);
    const errors = problems.filter(({ warning }) => !warning);
    return errors.length > 0 ? invalid(errors) : bodyProblems(problems);
  }

  /** A subject is often an opaque id, so a control on one is shown with that person's name. */
  async function withPerson(control: Control): Promise<ControlView> {
    const { issuer, sub } = isObject(control.guard.match) ? control.guard.match : {};
    if (typeof issuer !== 'string' || typeof sub !== 'string') return control;
    const id = operator.personIdOf({ issuer, sub });
    const known = await operator.listCallers({ person: id, limit: 1 });
    const principal = (isRefused(known) ? undefined : known.items[0]?.principal) ?? control.stops?.principal;
    return { ...control, person: principal && { id, principal } };
  }

  return [
    endpoint({
      method: 'GET',
      path: '/controls',
      needs: 'view',
      query: pageQuery,
      async answer({ query }) {
        const page = await operator.listControls(query);
        return isRefused(page) ? page : { ...page, items: await Promise.all(page.items.map(withPerson)) };
      },
    }),
    endpoint({
      method: 'POST',
      path: '/controls/:id/preview',
      needs: 'operate',
      body: jsonObject,
      async answer({ identity, id, body, may }) {
        const warnings = review(id, body, identity);
        if (isRefused(warnings)) return warnings;
        const preview = may.view ? await previewControl(id, body) : NEEDS_VIEW;
        return isRefused(preview) ? preview : { ...preview, warnings };
      },
    }),
    endpoint({
      method: 'PUT',
      path: '/controls/:id',
      needs: 'operate',
      body: jsonObject,
      async answer({ principal, identity, id, body }) {
        const warnings = review(id, body, identity);
        if (isRefused(warnings)) return warnings;
        const control = await operator.putControl(id, body, principal);
        return isRefused(control) ? control : { ...control, warnings };
      },
    }),
    endpoint({
      method: 'DELETE',
      path: '/controls/:id',
      needs: 'operate',
      answer: async ({ principal, id }) => removed('control', await operator.deleteControl(id, principal)),
    }),
    endpoint({
      method: 'GET',
      path: '/marks',
      needs: 'view',
      query: pageQuery,
      answer: ({ query }) => operator.listMarks(query),
    }),
    endpoint({
      method: 'DELETE',
      path: '/marks/:id',
      needs: 'operate',
      answer: async ({ principal, id }) => removed('mark', await operator.clearMark(id, principal)),
    }),
  ];
}
