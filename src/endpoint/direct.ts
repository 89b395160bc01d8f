import type { Endpoint, Route } from '../gate/settings.ts';

/** An upstream's own path: the endpoint with one member, which changes no message. */
export function directEndpoint(
  route: Route,
  address: Omit<Endpoint, 'name' | 'members' | 'resolve'>,
): Endpoint {
  return { ...address, name: route.name, members: [route], resolve: (message) => ({ route, message }) };
}
