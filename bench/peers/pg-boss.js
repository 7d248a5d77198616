import { PgBoss } from 'pg-boss';
import { DATABASE_URL, dropSchema, query, uniqueName } from '../environment.js';
import { inTransactions } from '../transactions.js';

const QUEUE = 'bench';

export async function open({ keyed, concurrency, inTransaction }) {
  const schema = uniqueName();
  const boss = new PgBoss({ connectionString: DATABASE_URL, schema, useListenNotify: true });
  await boss.start();
  await boss.createQueue(QUEUE, { notify: true, policy: keyed ? 'key_strict_fifo' : 'standard' });
  return {
    push: inTransaction
      ? inTransactions((data, client) =>
          boss.send(QUEUE, data, { db: { executeSql: (sql, values) => client.query(sql, values) } }),
        )
      : (data, singletonKey) => boss.send(QUEUE, data, singletonKey ? { singletonKey } : {}),
    pushMany: (items) =>
      boss.insert(
        QUEUE,
        items.map(({ data, key }) => ({ data, singletonKey: key })),
      ),
    consume(handle) {
      const localConcurrency = keyed ? 1 : 2;
      const batchSize = concurrency ? concurrency / localConcurrency : 1000;
      const polling = { pollingIntervalSeconds: 0.5, notifyPollingIntervalSeconds: 0.5, burstWhenBatchFull: true };
      return boss.work(QUEUE, { batchSize, localConcurrency, ...polling }, async (jobs) => {
        await Promise.all(jobs.map((job) => handle(job.data)));
      });
    },
    unacked: async () => Number((await query(`SELECT count(*) FROM ${schema}.job WHERE state < 'completed'`))[0].count),
    async close() {
      await boss.stop();
      await dropSchema(schema);
    },
  };
}
