// Times what operators call, through each interface, on a queue with a message waiting in each of its partitions.
//   npm run bench:operations -- [--partitions 1000,1000000]
import { parseArgs } from 'node:util';
import { QueueClient } from 'nestjs-partitioned-queue';
import { runCommand, serve } from './command.js';
import { DATABASE_URL, dropSchema, query, uniqueName } from './environment.js';
import { markdownTable, median } from './report.js';

const QUEUE = 'orders';
const FILL_BATCH = 5000;

const { values } = parseArgs({ options: { partitions: { type: 'string', default: '1000,1000000' } } });
const sizes = values.partitions.split(',').map(Number);
if (!sizes.every((size) => Number.isInteger(size) && size > 0)) throw new Error('--partitions takes whole numbers.');

/** Each is run three times. */
const READS = {
  '`admin.stats`': ({ admin }) => admin.stats(QUEUE),
  '`admin.partitions`, those with work': ({ admin }) => admin.partitions(QUEUE, { state: 'pending' }),
  '`admin.peek`': ({ admin }) => admin.peek(QUEUE, { partition: 'customer-7' }),
  'Broker: depth': ({ get }) => get(`/api/v1/resources/queues/${QUEUE}/depth`),
  'Broker: consumer groups': ({ get }) => get('/api/v1/consumer-groups'),
  'Broker: messages': ({ get }) => get(`/api/v1/messages?queue=${QUEUE}`),
  'Broker: Prometheus metrics': ({ get }) => get('/metrics/prometheus'),
  'Dashboard: overview': ({ get }) => get('/dashboard/api/overview'),
  'Dashboard: partitions, worst first': ({ get }) =>
    get(`/dashboard/api/partitions?queue=${QUEUE}&group=&state=pending`),
  'Dashboard: preview of a seek': ({ get }) => get(`/dashboard/api/seek-preview?queue=${QUEUE}&group=&to=now`),
  '`nest-queue push`': ({ command }) => command('push', 'other', '{}'),
  '`nest-queue partitions`': ({ command }) => command('partitions', QUEUE),
  '`nest-queue stats`': ({ command }) => command('stats', QUEUE),
};

/** Each is run once, in this order. */
const CHANGES = {
  '`admin.seek`, one partition': ({ admin }) => admin.seek(QUEUE, 'now', { partition: 'customer-7' }),
  '`admin.seek`, all to now': ({ admin }) => admin.seek(QUEUE, 'now'),
  '`admin.stats`, all idle': ({ admin }) => admin.stats(QUEUE),
  '`admin.deleteQueue`': ({ admin }) => admin.deleteQueue(QUEUE),
};

async function timeMs(work) {
  const startedAt = performance.now();
  await work();
  return performance.now() - startedAt;
}

async function fill(client, size) {
  for (let first = 0; first < size; first += FILL_BATCH) {
    const length = Math.min(FILL_BATCH, size - first);
    await client.queue(QUEUE).push(Array.from({ length }, (_, n) => ({ data: n, partition: `customer-${first + n}` })));
  }
}

async function measure(size) {
  const schema = uniqueName();
  const client = new QueueClient({ url: DATABASE_URL, schema, logger: false });
  let broker;
  try {
    await fill(client, size);
    await query(`VACUUM ${schema}.cursors, ${schema}.segments`);
    broker = await serve(schema);
    const interfaces = {
      admin: client.admin,
      command: (...args) => runCommand(schema, args),
      async get(path) {
        const response = await fetch(broker.url + path);
        const text = await response.text();
        if (!response.ok) throw new Error(`${path}: ${response.status} ${text}`);
      },
    };
    const times = [];
    for (const read of Object.values(READS)) {
      const runs = [];
      while (runs.length < 3) runs.push(await timeMs(() => read(interfaces)));
      times.push(median(runs));
    }
    for (const change of Object.values(CHANGES)) times.push(await timeMs(() => change(interfaces)));
    return times;
  } finally {
    await broker?.stop();
    await client.close();
    await dropSchema(schema);
  }
}

const columns = [];
for (const size of sizes) columns.push(await measure(size));
const whole = (number) => Math.round(number).toLocaleString('en-US');
console.log(
  markdownTable(
    ['Milliseconds', ...sizes.map((size) => `${whole(size)} partitions`)],
    Object.keys({ ...READS, ...CHANGES }).map((name, row) => [name, ...columns.map((times) => whole(times[row]))]),
  ),
);
