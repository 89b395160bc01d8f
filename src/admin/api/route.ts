import type { z } from 'zod';
import type { Right } from '../types.ts';
import type { AdminUser } from '../authenticate.ts';

export interface RouteRequest<Query, Body> extends AdminUser {
  /** The `:id` in the path. */
  readonly id: string;
  readonly query: Query;
  readonly body: Body;
}

/** One row of the API. What it does not list, in a query or a body, is refused. */
export interface AdminRoute<Query = unknown, Body = unknown> {
  readonly method: 'GET' | 'POST' | 'PUT' | 'DELETE';
  readonly path: string;
  /** The right that the route needs. Absent where anyone may ask about their own runs and calls. */
  readonly needs?: Right;
  readonly query?: z.ZodType<Query>;
  readonly body?: z.ZodType<Body>;
  /** Gives a body, a body's JSON text, a `Failure` or `Refusal`, or nothing for 204. */
  answer(request: RouteRequest<Query, Body>): unknown;
}

/** Infers the types of `answer` from the schemas. */
export const endpoint = <Query, Body>(row: AdminRoute<Query, Body>): AdminRoute => row;
