import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { nack, requeue } from '../../dist/index.js';
import { until } from './support.js';

const QUEUE = 'growth';
const BATCH = 5000;

async function fill({ connection }, count, partitionOf, { options, data = 1 } = {}) {
  for (let first = 0; first < count; first += BATCH) {
    const length = Math.min(BATCH, count - first);
    await connection.push(
      QUEUE,
      Array.from({ length }, (_, i) => connection.toOutgoing(data, options, partitionOf(first + i))),
    );
  }
}

/** Consumes until `count` messages are handled and settled. */
async function drain(client, count, outcome) {
  let handled = 0;
  const consumption = client.queue(QUEUE).consume(() => (handled++, outcome));
  await until(() => handled >= count);
  await consumption.stop();
  assert.equal(handled, count);
}

async function roundTrips(client, count = 100) {
  const queue = client.queue(QUEUE);
  for (let i = 0; i < count; i++) {
    await queue.partition('key-1').push([{ data: i }]);
    const messages = await queue.pop();
    assert.equal(messages.length, 1);
    await client.ack(messages);
  }
}

async function idlePartitions(client, meter, size) {
  const { admin } = client;
  await meter.cpu('push to each', 'linear', () => fill(client, size, (n) => `key-${n}`));
  await meter.cpu('stats, all waiting', 'linear', () => admin.stats(QUEUE));
  await meter.cpu('100 round trips, all waiting', 'flat', () => roundTrips(client));
  await meter.cpu('seek to now', 'linear', () => admin.seek(QUEUE, 'now'));
  // Autovacuum would do this within a minute.
  await meter.session.query('VACUUM ANALYZE');
  assert.equal((await meter.cpu('stats, all idle', 'flat', () => admin.stats(QUEUE))).unconsumed, 0);
  await meter.cpu('list by name, prefix and state', 'flat', async () => {
    for (const query of [{}, { prefix: 'key-99' }, { state: 'pending' }]) await admin.partitions(QUEUE, query);
  });
  await meter.cpu('100 round trips, all idle', 'flat', () => roundTrips(client));
  await meter.cpu('seek one partition', 'flat', () => admin.seek(QUEUE, 'beginning', { partition: 'key-7' }));
  await meter.cpu('delete the queue', 'linear', () => admin.deleteQueue(QUEUE));
}

async function passingKeys(client, meter, size) {
  await fill(client, size, (n) => `key-${n}`);
  await meter.cpu('drain', 'linear', () => drain(client, size));
  await meter.cpu('reclaim', 'linear', async () => {
    await client.admin.configureQueue(QUEUE, { retentionMs: 0 });
    await until(async () => (await client.admin.partitions(QUEUE, { limit: 1 })).items.length === 0);
  });
}

async function retryingMessages(client, meter, size) {
  await fill(client, size, (n) => (n % 2 ? `retrying-${n}` : ''));
  await meter.cpu('requeue each', 'linear', () => drain(client, size, requeue({ delayMs: 3_600_000 })));
  await meter.cpu('stats', 'linear', () => client.admin.stats(QUEUE));
  await meter.cpu('100 round trips', 'flat', () => roundTrips(client));
  assert.equal(await meter.cpu('retry now', 'linear', () => client.admin.retryNow(QUEUE)), size);
  await meter.cpu('drain', 'linear', () => drain(client, size));
}

async function waitingMessages(client, meter, size) {
  await meter.cpu('push', 'linear', () => fill(client, size, (n) => (n % 2 ? `key-${n % 100}` : '')));
  assert.equal((await meter.cpu('stats', 'flat', () => client.admin.stats(QUEUE))).unconsumed, size);
  await meter.cpu('peek', 'flat', () => client.admin.peek(QUEUE));
  await meter.cpu('100 round trips', 'flat', () => roundTrips(client));
  await meter.cpu('drain', 'linear', () => drain(client, size));
}

async function drainingMemory(client, meter, size) {
  await fill(client, size, (n) => (n % 2 ? `key-${n % 1000}` : ''), { data: 'x'.repeat(100) });
  await meter.memory('most memory held', () => drain(client, size));
}

async function delayedMessages(client, meter, size) {
  const options = { delayMs: 3_600_000 };
  await meter.cpu('push', 'linear', () => fill(client, size, (n) => `key-${n % 1000}`, { options }));
  assert.equal((await meter.cpu('stats', 'linear', () => client.admin.stats(QUEUE))).delayed, size);
  await meter.cpu('list a page', 'flat', () => client.admin.delayed(QUEUE));
  await meter.cpu('100 round trips', 'flat', () => roundTrips(client));
  await meter.session.query(`CREATE OR REPLACE FUNCTION nest_queue._now() RETURNS timestamptz LANGUAGE sql
    AS $$ SELECT clock_timestamp() + interval '1 hour' $$`);
  await meter.cpu('all come due at once, and drain', 'linear', () => drain(client, size));
}

async function pushBehindDue(client, meter, size) {
  await fill(client, 1, () => 'key-0', { options: { delayMs: 3_600_000 } });
  const messages = Array.from({ length: size }, (_, n) => client.connection.toOutgoing(1, undefined, `key-${n}`));
  await meter.session.query(`UPDATE nest_queue.staged SET due_at = now()`);
  await meter.cpu('push', 'linear', () => client.connection.push(QUEUE, messages));
}

async function deadLetters(client, meter, size) {
  const { admin } = client;
  await fill(client, size, (n) => (n % 2 ? `key-${n % 100}` : ''));
  await meter.cpu('dead-letter each', 'linear', () => drain(client, size, nack('refused')));
  assert.equal(await meter.cpu('count', 'linear', () => admin.countDeadLetters(QUEUE)), size);
  await meter.cpu('list a page', 'flat', () => admin.deadLetters(QUEUE));
  await meter.cpu('100 round trips', 'flat', () => roundTrips(client));
  assert.equal(await meter.cpu('replay', 'linear', () => admin.replayDeadLetters(QUEUE)), size);
}

async function manyQueues(_client, meter, size, url) {
  const { startApp } = await import('./many-handlers.js');
  const app = await meter.cpu('start', 'linear', () => startApp(url, size));
  await meter.cpu('one message to each', 'linear', () => app.roundTrip());
  meter.note('connections when busy', 'flat', (await meter.backends()).length, '');
  // The pool closes connections that have been idle for ten seconds.
  await sleep(12_000);
  await meter.cpu('idle for 10 s', 'linear', () => sleep(10_000));
  meter.note('connections when idle', 'flat', (await meter.backends()).length, '');
  await app.close();
}

async function heldSnapshot(client, meter, size) {
  await roundTrips(client);
  await meter.cpu('100 round trips before', 'flat', () => roundTrips(client));
  await meter.session.query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
  await roundTrips(client, size);
  await meter.cpu('100 round trips while it is held', 'linear', () => roundTrips(client));
  await meter.session.query('ROLLBACK');
  await meter.cpu('100 round trips straight after', 'flat', () => roundTrips(client));
}

export const SCENARIOS = {
  partitions: { size: 1_000_000, run: idlePartitions },
  'passing-keys': { size: 100_000, run: passingKeys },
  retrying: { size: 100_000, run: retryingMessages },
  waiting: { size: 10_000_000, run: waitingMessages },
  memory: { size: 2_000_000, run: drainingMemory },
  delayed: { size: 1_000_000, run: delayedMessages },
  'behind-due': { size: 100_000, run: pushBehindDue },
  'dead-letters': { size: 100_000, run: deadLetters },
  queues: { size: 200, run: manyQueues },
  snapshot: { size: 2000, run: heldSnapshot },
};
