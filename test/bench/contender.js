/** One proxy under one workload: started, checked, measured round by round, and checked again. */
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { bearer, FIRST_ID, openSession, openStream, probe } from './client.js';
import { cpuTime, openFileLimit, residentBytes } from './machine.js';
import { NotInstalled } from './processes.js';
import { median } from './targets.js';
import { badTokens } from './workloads.js';
import { runWrk } from './wrk.js';

/** What the proxy needs besides the two sockets of each stream. */
const SPARE_FILES = 400;

const sum = (values) => values.reduce((total, value) => total + value, 0);

export class Contender {
  #stage;
  #plan;
  #folder;
  #server;
  #url;
  #callers;
  #requests = [];
  #streams = [];
  #nextId = FIRST_ID + 1;
  #outcomes = { call: 0, denial: 0, none: 0 };
  #rounds = [];
  #facts = { status: 'measured' };

  constructor(stage, name, plan) {
    this.name = name;
    this.#stage = stage;
    this.#plan = plan;
    this.#folder = join(stage.folder, name);
  }

  /** A step that fails takes this contender out of the scenario, and the others go on. */
  async attempt(step) {
    if (this.#facts.status !== 'measured') return;
    try {
      await step(this);
    } catch (error) {
      const ended = this.#server?.isRunning() === false ? ` (last output: ${this.#server.output()})` : '';
      const status = error instanceof NotInstalled ? 'not installed' : 'failed';
      this.#facts = { status, problem: error.message + ended };
    }
  }

  async start() {
    const { proxy, workload } = this.#plan;
    const { callers, scenario, onEnd } = this.#stage;
    await mkdir(this.#folder);
    this.#server = await proxy.start(this.#stage, this.#folder, `${scenario}-${this.name}`);
    onEnd(() => this.#stop());
    this.#url = `${this.#server.origin}/mcp`;

    const forged = bearer(callers.forged);
    if (proxy.checksTokens) await probe(this.#url, forged, badTokens.requests[0]);
    this.#callers = workload.sessions ? await this.#openSessions() : callers.known.map(bearer);
    for (const request of workload.requests) {
      const size = await probe(this.#url, workload.tokens === 'forged' ? forged : this.#callers[0], request);
      this.#requests.push({ ...request, size });
      this.#outcomes[request.outcome]++;
    }
  }

  /** The streams open after the warm-up, so that the heap's growth under calls is not put down to them. */
  async warmUp(seconds) {
    await this.#load(0, seconds, this.#stage.warmUpConnections);
    if (this.#plan.streams) await this.#openStreams();
  }

  async measure(round, seconds) {
    this.#rounds.push(await this.#load(round, seconds));
  }

  async finish() {
    const lost = this.#streams.filter((stream) => stream.destroyed).length;
    if (lost > 0) throw new Error(`${lost} idle streams were closed`);
    await this.#stop();
    await this.#plan.proxy.checkAudit?.(this.#folder, this.#outcomes);
  }

  /** The median of each figure over the rounds, and the rounds themselves. */
  result() {
    const rounds = this.#facts.status === 'measured' ? this.#rounds : [];
    const medians = Object.keys(rounds[0] ?? {}).map((key) => [
      key,
      median(rounds.map((round) => round[key])),
    ]);
    return { name: this.name, ...this.#facts, ...Object.fromEntries(medians), rounds };
  }

  #stop() {
    for (const stream of this.#streams) stream.destroy();
    return this.#server.stop();
  }

  #openSessions() {
    const tokens = this.#stage.callers.known.slice(0, this.#plan.workload.callers);
    return Promise.all(tokens.map((token) => openSession(this.#url, bearer(token))));
  }

  /** Each stream has a session of its own, as MCP has it. */
  async #openStreams() {
    const possible = Math.floor((openFileLimit() - SPARE_FILES) / 2);
    const streams = Math.min(this.#plan.streams, possible);
    const before = residentBytes(this.#server.pid);
    while (this.#streams.length < streams) {
      const sessions = (await this.#openSessions()).slice(0, streams - this.#streams.length);
      await Promise.all(sessions.map(async (each) => this.#streams.push(await openStream(this.#url, each))));
    }
    this.#facts.streams = streams;
    this.#facts.kilobytesPerStream = (residentBytes(this.#server.pid) - before) / 1024 / streams;
    if (streams < this.#plan.streams)
      this.#facts.note = `only ${streams} streams fit the limit on open files`;
  }

  async #load(round, seconds, connections = this.#stage.connections) {
    const { cores, callers, upstream, loadServers } = this.#stage;
    const { tokens } = this.#plan.workload;
    const { countCalls } = this.#plan.proxy;
    const singleUse = tokens && (await callers.singleUse(tokens, round, seconds)).map(bearer);
    const snapshot = async () => ({
      proxyCpu: cpuTime(this.#server.pid),
      loadCpu: sum(loadServers.map(({ pid }) => cpuTime(pid))),
      calls: await (countCalls?.(this.#folder) ?? (await fetch(`${upstream.origin}/calls`)).json()),
    });

    const before = await snapshot();
    const totals = await runWrk({
      core: cores.load,
      folder: this.#folder,
      url: this.#url,
      connections,
      requests: this.#requests,
      callers: singleUse ?? this.#callers,
      limit: singleUse?.length,
      firstId: this.#nextId,
      seconds,
    });
    const after = await snapshot();
    this.#count(totals.sent, after.calls - before.calls);

    const proxyCpu = after.proxyCpu - before.proxyCpu;
    return {
      requestsPerSecond: totals.answered / totals.seconds,
      p50Ms: totals.p50 / 1000,
      p99Ms: totals.p99 / 1000,
      cpuMicroseconds: proxyCpu / totals.answered,
      memoryMegabytes: residentBytes(this.#server.pid) / 2 ** 20,
      proxyCoreUse: proxyCpu / 1e6 / totals.seconds,
      loadCoreUse: ((after.loadCpu - before.loadCpu) / 1e6 + totals.cpuSeconds) / totals.seconds,
    };
  }

  #count(sent, forwarded) {
    const earlier = this.#outcomes.call;
    for (let index = 0; index < sent; index++) {
      this.#outcomes[this.#requests[index % this.#requests.length].outcome]++;
    }
    this.#nextId += sent;
    const allowed = this.#outcomes.call - earlier;
    if (forwarded !== allowed)
      throw new Error(`${allowed} calls were allowed, but the upstream got ${forwarded}`);
  }
}
