import pg from 'pg';
import { DATABASE_URL } from './environment.js';

/** Wraps each `push(data, client)` in a transaction of its own, on a pool of 10. */
export function inTransactions(push) {
  const pool = new pg.Pool({ connectionString: DATABASE_URL });
  return async (data) => {
    const client = await pool.connect();
    await client.query('BEGIN');
    await push(data, client);
    await client.query('COMMIT');
    client.release();
  };
}
