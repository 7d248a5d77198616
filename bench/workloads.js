import { randomBytes, randomUUID } from 'node:crypto';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { acrossProcesses, serveRequests } from './processes.js';
import { Tally } from './tally.js';
import { PRODUCERS, repeat, RUN_MS, WARM_UP_MS } from './timing.js';

/** Latency is sampled for longer, since a 99th percentile needs over a thousand samples. */
const LATENCY_RUNS = 4;
const BATCH = 1000;
const KEYS = Array.from({ length: 1000 }, (_, n) => `customer-${n}`);
const twoKeysEach = (producer, round) => KEYS[producer * 2 + (round % 2)];
const thousandKeys = (n) => KEYS[n % KEYS.length];

/** Warms up, then gives messages a second from the first push until all are acked. */
async function timed(tally, run) {
  await run(WARM_UP_MS);
  const [before, startedAt] = [tally.sent, performance.now()];
  await run(RUN_MS);
  return ((tally.sent - before) * 1000) / (performance.now() - startedAt);
}

/** Each producer awaits every push and has keys of its own, so that the order of a key is defined for every system. */
const live = (keyFor, producers = PRODUCERS, reshape = (data) => data) =>
  async function (system) {
    const tally = new Tally();
    const delay = monitorEventLoopDelay({ resolution: 1 });
    await system.consume((data) => tally.record(data));
    const rate = await timed(tally, async (durationMs) => {
      delay.reset();
      delay.enable();
      await repeat(producers, durationMs, (producer, round) => {
        // Keeps a slow consumer's backlog to what it can drain in about the time of the run.
        if (tally.sent - tally.handled > 2 * PRODUCERS + tally.handled) return sleep(20);
        const { data, key } = tally.next(keyFor?.(producer, round));
        return system.push(reshape(data), key);
      });
      await tally.finished(system);
    });
    return { rate, loopDelayP99Ms: delay.percentile(99) / 1e6 };
  };

function pushBatch(system, tally, reshape) {
  const items = Array.from({ length: BATCH }, () => tally.next());
  return system.pushMany(reshape ? items.map(({ key, data }) => ({ key, data: reshape(data) })) : items);
}

async function bulk(system) {
  const tally = new Tally();
  const rate = await timed(tally, (durationMs) => repeat(2, durationMs / 2, () => pushBatch(system, tally)));
  const stored = await system.unacked();
  if (stored !== tally.sent) throw new Error(`stored ${stored} of ${tally.sent}`);
  return { rate };
}

/** Timed from the first message handled, which leaves out the consumer's start-up. */
const drain = (keyOf, waitMs, reshape) =>
  async function (system, backlog) {
    const tally = new Tally(keyOf);
    while (tally.sent < backlog) await pushBatch(system, tally, reshape);
    let startedAt;
    await system.consume((data) => {
      startedAt ??= performance.now();
      tally.record(data);
      if (waitMs) return sleep(waitMs);
    });
    await tally.finished(system);
    return { rate: (tally.sent * 1000) / (performance.now() - startedAt) };
  };

/** From just before the push to the handler's first line, on a queue that has been quiet for 5 ms. */
const latency = (keyOf) =>
  async function (system) {
    const tally = new Tally(keyOf);
    const samples = [];
    let arrived;
    await system.consume((data) => {
      tally.record(data);
      arrived(performance.now());
    });
    const sample = async () => {
      const startedAt = performance.now();
      const { data, key } = tally.next();
      const [at] = await Promise.all([new Promise((resolve) => (arrived = resolve)), system.push(data, key)]);
      samples.push(at - startedAt);
      await sleep(5);
    };
    await repeat(1, LATENCY_RUNS * WARM_UP_MS, sample);
    samples.length = 0;
    await repeat(1, LATENCY_RUNS * RUN_MS, sample);
    await tally.finished(system);
    samples.sort((a, b) => a - b);
    return { p50Ms: samples[samples.length >> 1], p99Ms: samples[Math.floor(samples.length * 0.99)] };
  };

const send = (callers) =>
  async function (system) {
    const tally = new Tally();
    await system.consume((data) => (tally.record(data), { n: data.n }));
    const ask = async () => {
      const { data } = tally.next();
      if ((await system.send(data)).n !== data.n) throw new Error('a reply went to the wrong caller');
    };
    return {
      rate: await timed(tally, (durationMs) => repeat(callers, durationMs, ask).then(() => tally.finished(system))),
    };
  };

/** `setup` goes to the system's `open`. */
export const MAIN_WORKLOADS = {
  live: { title: 'Live, unordered', run: live() },
  'live-keys': {
    title: 'Live, 1,000 ordered keys',
    run: live(twoKeysEach),
    setup: { keyed: true },
  },
  'live-new-keys': {
    title: 'Live, every key new, beside a million idle',
    run: live(() => randomUUID()),
    setup: { idlePartitions: 1_000_000 },
  },
  bulk: { title: 'Bulk push', run: bulk },
  drain: { title: 'Drain', run: drain() },
  'drain-keys': { title: 'Drain, 1,000 ordered keys', run: drain(thousandKeys), setup: { keyed: true } },
  waiting: { title: '10 ms handlers, concurrency 200', run: drain(undefined, 10), setup: { concurrency: 200 } },
  'waiting-keys': {
    title: '10 ms handlers, concurrency 200, 1,000 keys',
    run: drain(thousandKeys, 10),

    setup: { concurrency: 200, keyed: true },
  },
  single: { title: 'One producer awaiting each push', run: live(undefined, 1) },
  latency: { title: 'Idle latency', run: latency() },
  send: { title: 'send(), 500 at once', run: send(PRODUCERS), setup: { replies: true } },
};

function padded(bytes) {
  const pads = Array.from({ length: 16 }, () => randomBytes((bytes * 3) / 4).toString('base64'));
  return ({ n, key, turn }) => ({ n, key, turn: key && turn, pad: pads[n % pads.length] });
}

/** A fresh store sees single messages first, which is when a database caches plans for empty tables. */
async function trickleThenBurst(system) {
  const burst = MAIN_WORKLOADS['live-keys'].run;
  let record;
  await system.consume((data) => record?.(data));
  await repeat(1, WARM_UP_MS, (_, round) => system.push({}, `early-${round}`));
  while ((await system.unacked()) > 0) await sleep(2);
  return burst({ ...system, consume: (handle) => void (record = handle) });
}

/** From the start of the process to its first message, on a new store; then its memory after three idle seconds. */
async function startUp(system) {
  const handled = new Promise((resolve, reject) => system.consume(resolve).then(() => system.push({}), reject));
  const startMs = await handled.then(() => performance.now());
  await sleep(3000);
  return { startMs, memoryMb: process.memoryUsage.rss() / 1e6 };
}

const feature = (title, setup, run = live()) => ({ title, setup, run });
const inProcesses = (title, keyFor) => ({
  title,
  run: acrossProcesses,
  needsServer: true,
  serve: (system) => serveRequests(system, keyFor),
});
/** For a workload that reaches the database by itself. */
const onServer = (workload) => ({ ...workload, needsServer: true });
const ROOM = 10_000_000;

/** The live load with one thing changed. */
export const FEATURE_WORKLOADS = {
  'body-20': feature('Bodies of 20 bytes', {}, live(undefined, PRODUCERS, padded(0))),
  'body-10k': feature('Bodies of 10 KB', {}, live(undefined, PRODUCERS, padded(10_000))),
  'body-1m': feature('Bodies of 1 MB, 8 producers', {}, live(undefined, 8, padded(1_000_000))),
  'drain-10k': feature('Drain, bodies of 10 KB', {}, drain(undefined, 0, padded(10_000))),
  'drain-keys-10k': feature('Drain, bodies of 10 KB, 1,000 keys', {}, drain(thousandKeys, 0, padded(10_000))),
  ids: feature('Explicit ids', { enqueue: ({ n }) => ({ id: `order-${n}` }) }),
  delays: feature('Each delayed 50 ms', { enqueue: () => ({ delayMs: 50 }) }),
  groups: feature('10 consumer groups (pushes a second)', { groups: 10 }),
  failures: feature('One in 100 fails once, 10 ms backoff', {
    failEvery: 100,
    handler: { backoff: { initialMs: 10 } },
  }),
  'hot-key': feature(
    'One hot key',
    {},
    live(() => 'hot'),
  ),
  'rate-limit': feature('Under a rate limit that is never reached', {
    concurrency: 200,
    handler: { rateLimit: { limit: ROOM, windowMs: 1000 } },
  }),
  'channel-limit': feature('With a channel limit', { settings: { maxMessagesOnDisk: ROOM } }),
  'memory-tier': feature('In the memory tier', { settings: { maxMessagesInMemory: ROOM } }),
  'memory-single': feature(
    'In the memory tier, one producer',
    { settings: { maxMessagesInMemory: ROOM } },
    live(undefined, 1),
  ),
  transactions: onServer(feature('Each in a transaction, pool of 10', { inTransaction: true }, live(undefined, 10))),
  validated: feature('An interceptor and a ValidationPipe', { validated: true }),
  'plain-client': feature('QueueClient in place of Nest', { plainClient: true }),
  'slow-link': onServer(feature('2 ms to the database and back', { slowLink: true })),
  'latency-keys': feature('Idle latency, with a key', {}, latency(thousandKeys)),
  'send-single': feature('send(), one at a time', { replies: true }, send(1)),
  'send-few': feature('send(), 8 at once', { replies: true }, send(8)),
  processes: inProcesses('Four processes that each produce and consume'),
  'processes-keys': inProcesses('Four processes, 1,000 ordered keys', twoKeysEach),
  'start-up': feature('Start-up on a new store, and idle memory', {}, startUp),
  'trickle-burst': feature('A trickle, then 1,000 ordered keys', {}, trickleThenBurst),
};

export const WORKLOADS = { ...MAIN_WORKLOADS, ...FEATURE_WORKLOADS };
