import type { Endpoint, EndpointAddress, Route } from '../gate/settings.ts';

/** An upstream's own path: the endpoint with one member, which changes no message. */
export function directEndpoint(route: Route, address: EndpointAddress): Endpoint {
  return {
    ...address,
    name: route.name,
    route,
    members: [route],
    names: { ownerOf: (capability) => ({ upstream: route.name, capability }), nameOf: (_, { name }) => name },
    resolve: (message) => ({ route, message, renamed: undefined }),
  };
}
