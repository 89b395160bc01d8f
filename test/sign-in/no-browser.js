// Preloaded into mcp-remote, which prints the URL that it would have opened in the system's browser.
import { registerHooks } from 'node:module';

const url =
  'data:text/javascript,export default async () => ({ exitCode: 0, on() {}, once() {}, unref() {} })';
registerHooks({
  resolve: (specifier, context, next) =>
    specifier === 'open' ? { url, shortCircuit: true } : next(specifier, context),
});
