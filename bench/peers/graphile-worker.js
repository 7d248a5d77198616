import { Logger, makeWorkerUtils, run } from 'graphile-worker';
import { DATABASE_URL, dropSchema, query, uniqueName } from '../environment.js';
import { inTransactions } from '../transactions.js';

export async function open({ keyed, concurrency, inTransaction }) {
  const schema = uniqueName();
  const shared = { connectionString: DATABASE_URL, schema, logger: new Logger(() => () => {}) };
  const utils = await makeWorkerUtils(shared);
  await utils.migrate();
  // A batch fetch may hold several jobs of one named queue, so order per key needs it off.
  const worker = keyed ? {} : { localQueue: { size: 500 }, completeJobBatchDelay: 0, failJobBatchDelay: 0 };
  let runner;
  return {
    push: inTransaction
      ? inTransactions((data, client) => client.query(`SELECT id FROM ${schema}.add_job('job', $1)`, [data]))
      : (data, queueName) => utils.addJob('job', data, { queueName }),
    pushMany: (items) =>
      utils.addJobs(items.map(({ data, key }) => ({ identifier: 'job', payload: data, queueName: key }))),
    async consume(handle) {
      const taskList = { job: async (data) => void (await handle(data)) };
      const options = { concurrency: concurrency ?? (keyed ? 10 : 24), noHandleSignals: true, pollInterval: 500 };
      runner = await run({ ...shared, ...options, taskList, preset: { worker } });
    },
    unacked: async () => Number((await query(`SELECT count(*) FROM ${schema}._private_jobs`))[0].count),
    async close() {
      await runner?.stop();
      await utils.release();
      await dropSchema(schema);
    },
  };
}
