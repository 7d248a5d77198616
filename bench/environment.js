import { randomBytes } from 'node:crypto';
import pg from 'pg';

export const DATABASE_URL = process.env.BENCH_DATABASE_URL ?? 'postgres://postgres@127.0.0.1:5432/test';
export const AMQP_URL = process.env.BENCH_AMQP_URL ?? 'amqp://127.0.0.1:5672';

/** The processes of one run share a name. */
export const uniqueName = () => process.env.BENCH_SHARED_NAME ?? `bench_${randomBytes(5).toString('hex')}`;

export async function query(sql) {
  const client = new pg.Client(DATABASE_URL);
  await client.connect();
  try {
    return (await client.query(sql)).rows;
  } finally {
    await client.end();
  }
}

export const dropSchema = (name) => query(`DROP SCHEMA IF EXISTS ${name} CASCADE`);
