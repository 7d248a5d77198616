import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { UseInterceptors, ValidationPipe } from '@nestjs/common';
import { MessagePattern } from '@nestjs/microservices';
import { IsInt, IsString } from 'class-validator';
import { Message, QueueClientProxy, QueueServer } from 'nestjs-partitioned-queue';
import { lastValueFrom } from 'rxjs';
import { serve } from '../command.js';
import { DATABASE_URL, dropSchema, query, uniqueName } from '../environment.js';
import { startSlowLink } from '../slow-link.js';
import { inTransactions } from '../transactions.js';
import { startMicroservice } from './nest.js';

const QUEUE = 'bench';

class Order {}
IsInt()(Order.prototype, 'n');
IsString()(Order.prototype, 'note');

/** What consuming that many keys leaves behind, without the minutes that it takes. */
function addIdlePartitions(schema, count) {
  return query(`INSERT INTO ${schema}.cursors (group_id, partition, partition_id, head, done)
    SELECT own_group_id, md5(n::text), nextval('${schema}.partition_ids'), 1, 1
    FROM ${schema}.queues, generate_series(1, ${count}) n;
    UPDATE ${schema}.sweeps SET due_at = now() + interval '1 hour'`);
}

function pusher(proxy, { enqueue, inTransaction, plainClient }) {
  if (plainClient) return (data) => proxy.unwrap().queue(QUEUE).push([{ data }]);
  if (enqueue) return (data) => proxy.enqueue(QUEUE, data, enqueue(data));
  if (inTransaction) return inTransactions((data, transaction) => proxy.enqueue(QUEUE, data, { transaction }));
  return (data, key) => lastValueFrom(proxy.emit(QUEUE, key ? new Message(data).withPartition(key) : data));
}

/** Every option is the default, but for what a workload's `setup` names. */
export async function open(setup) {
  const { embedded, concurrency, groups = 1, failEvery, validated } = setup;
  const schema = uniqueName();
  const directory = embedded && (await mkdtemp(join(tmpdir(), 'queue-bench-')));
  const broker = setup.throughBroker ? await serve(schema) : undefined;
  const server = broker?.url ?? (setup.slowLink ? await startSlowLink(DATABASE_URL) : DATABASE_URL);
  const url = embedded ? `file:${directory}` : server;
  const options = { url, schema, logger: false };
  const proxy = new QueueClientProxy(options);
  await proxy.admin.configureQueue(QUEUE, setup.settings ?? {});
  if (setup.idlePartitions) await addIdlePartitions(schema, setup.idlePartitions);
  const apps = [];

  function startHandler(handle, group) {
    const decorators = [MessagePattern(QUEUE, { concurrency, ...group, ...setup.handler })];
    if (validated) decorators.push(UseInterceptors({ intercept: (_, next) => next.handle() }));
    const failing = (data, { attempt }) => {
      if (data.n % failEvery === 0 && attempt === 1) throw new Error('fails once');
      return handle(data);
    };
    return startMicroservice({
      decorators,
      payload: validated && { type: Order, pipe: new ValidationPipe() },
      handle: failEvery ? failing : handle,
      options: { strategy: new QueueServer(options) },
    });
  }

  return {
    name: schema,
    push: pusher(proxy, setup),
    pushMany: (items) =>
      proxy.enqueueMany(
        QUEUE,
        items.map(({ data, key }) => (key === undefined ? { data } : { data, partition: key })),
      ),
    send: (data) => lastValueFrom(proxy.send(QUEUE, data)),
    async consume(handle) {
      if (setup.plainClient) {
        const consumption = proxy
          .unwrap()
          .queue(QUEUE)
          .consume(({ data }) => handle(data));
        return consumption.ready;
      }
      apps.push(await startHandler(handle));
      for (let n = 1; n < groups; n++) apps.push(await startHandler(() => {}, { consumerGroup: `g${n}`, from: 'now' }));
    },
    unacked: async () => (await proxy.admin.stats(QUEUE)).unconsumed,
    async close() {
      for (const app of apps) await app.close();
      await proxy.close();
      await broker?.stop();
      await (embedded ? rm(directory, { recursive: true }) : dropSchema(schema));
    },
  };
}
