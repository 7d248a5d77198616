import type { ProducerMark, PushVerdict, TransactionRequest } from '../../core/connector.js';
import { describeError } from '../../core/describe-error.js';
import type { OutgoingMessage } from '../../core/envelope.js';
import { PushOutcomeUnknownError, StoreUnavailableError } from '../../core/errors.js';
import { ProducerMarks } from '../producer-marks.js';
import type { Database } from './database.js';
import { SqlError } from './driver.js';
import type { LineCodec } from './line-codec.js';
import { isPlain, refusalError, toMessages, toSegments, toVerdicts } from './push-request.js';
import type { PushAnswer, Refusal } from './push-request.js';
import { toSettleRequest } from './settle-request.js';
import { mayHaveCommitted } from './store-errors.js';
import type { Wakeups } from './wakeups.js';

/** Raised by `transact`, with the queue as its message and the refusal as its detail. */
const PUSH_REFUSED = 'Q0002';
const MAX_RETRY_PAUSE_MS = 1000;
const MIN_TRY_MS = 1000;
/** A statement gets a millisecond more for each of these, so that a large one is not taken for a dead link. */
const SLOWEST_BYTES_PER_MS = 2000;

const byName = (a: string, b: string) => (a < b ? -1 : a > b ? 1 : 0);

/** Stores flushes and transactions exactly once, whatever happens to the link. */
export class Pushes {
  /** The queues last seen to be encrypted. The store refuses a wrong guess. */
  private readonly encrypted = new Set<string>();
  private readonly marks = new ProducerMarks();

  constructor(
    private readonly database: Database,
    private readonly lines: LineCodec,
    private readonly wakeups: Wakeups,
    private readonly pushTimeoutMs: number,
  ) {}

  isEncrypted(queue: string): boolean {
    return this.encrypted.has(queue);
  }

  /** @param guess What the store just refused. */
  correctEncryption(queue: string, guess: boolean): void {
    if (guess) this.encrypted.delete(queue);
    else if (this.lines.canEncrypt) this.encrypted.add(queue);
    else this.lines.encode({ id: '', body: '', meta: undefined }, true);
  }

  push(queue: string, calls: readonly OutgoingMessage[][], given?: ProducerMark): Promise<PushVerdict[]> {
    return this.withMark(given, async (mark) => {
      const doubt = { raised: false };
      for (let plain = isPlain(calls); ;) {
        const { args, lines } = (plain ? toSegments : toMessages)(calls, this.lines, this.isEncrypted(queue));
        const name = plain ? 'push_segments' : 'push_messages';
        const hint = this.wakeups.hintToCarry(queue);
        const answer = await this.send<PushAnswer>(name, { ...args, ...mark, queue, hint }, lines, doubt);
        if (answer.resend === 'messages') plain = false;
        else if (answer.resend) this.correctEncryption(queue, args.encrypted);
        else {
          if (answer.hint !== 'needless') this.wakeups.wake(queue, answer.hint === 'sent' ? hint : undefined);
          return toVerdicts(queue, calls, answer);
        }
      }
    });
  }

  async transact(request: TransactionRequest, given?: ProducerMark): Promise<number[][]> {
    const pushes = request.pushes.toSorted((a, b) => byName(a.queue, b.queue));
    const duplicates = await this.withMark(given, (mark) => this.commit({ ...request, pushes }, mark));
    // The commit is safe already. Promoting now only spares the messages a wait for the next claim or round.
    await Promise.allSettled(pushes.map(({ queue }) => this.database.call('promote', { queue })));
    for (const { queue } of [...pushes, ...request.settlements]) this.wakeups.wake(queue);
    return request.pushes.map((push) => duplicates[pushes.indexOf(push)]!.map((position) => position - 1));
  }

  private async commit(request: TransactionRequest, mark: ProducerMark): Promise<number[][]> {
    const settlements = request.settlements
      .toSorted((a, b) => byName(a.queue, b.queue) || byName(a.group, b.group))
      .map((entry) => toSettleRequest(entry, entry.settlements).request);
    for (;;) {
      const encoded = request.pushes.map(({ queue, messages }) => ({
        queue,
        ...toMessages([messages], this.lines, this.isEncrypted(queue)),
      }));
      const pushes = encoded.map(({ queue, args }) => ({ queue, ...args }));
      const lines = encoded.flatMap((push) => push.lines || []).join('\n');
      try {
        const args = { ...mark, pushes, settlements, rejectDuplicates: request.rejectDuplicates };
        return (await this.send<{ duplicates: number[][] }>('transact', args, lines)).duplicates;
      } catch (error) {
        const { cause } = error as Error;
        if (!(cause instanceof SqlError) || cause.sqlState !== PUSH_REFUSED) throw error;
        const queue = cause.message;
        const refusal = JSON.parse(cause.detail!) as Refusal | { reason: 'encryption' };
        if (refusal.reason !== 'encryption') throw refusalError(queue, refusal);
        this.correctEncryption(queue, pushes.find((push) => push.queue === queue)!.encrypted);
      }
    }
  }

  private withMark<Result>(given: ProducerMark | undefined, work: (mark: ProducerMark) => Promise<Result>) {
    return given ? work(given) : this.marks.use(work);
  }

  /**
   * Sends a marked statement until it is answered or `pushTimeoutMs` has passed.
   * @param doubt Whether a try under this mark may have committed. An answer of `resend` does not settle that.
   */
  private async send<Answer>(name: string, args: object, lines: string, doubt = { raised: false }): Promise<Answer> {
    const { database, pushTimeoutMs } = this;
    const sql = `SELECT ${database.schema}.${name}($1, $2)`;
    const parameters = [JSON.stringify(args), lines];
    const timeoutMs = Math.max(pushTimeoutMs / 3, MIN_TRY_MS) + lines.length / SLOWEST_BYTES_PER_MS;
    const deadline = performance.now() + pushTimeoutMs;
    for (let pauseMs = 10; ; pauseMs = Math.min(pauseMs * 2, MAX_RETRY_PAUSE_MS)) {
      try {
        return JSON.parse((await database.query(sql, parameters, Math.ceil(timeoutMs)))[0]![0]!) as Answer;
      } catch (error) {
        doubt.raised ||= mayHaveCommitted(error);
        const passing = error instanceof StoreUnavailableError;
        if (passing && !database.closed && performance.now() + pauseMs < deadline) {
          await database.pause(pauseMs);
          continue;
        }
        // An answer from the database settles the doubt: the mark would have replayed an earlier commit.
        if (!doubt.raised || (!passing && (error as Error).cause instanceof SqlError)) throw error;
        const text = `The push may or may not be stored: ${describeError(error).error}`;
        throw new PushOutcomeUnknownError(text, { cause: error });
      }
    }
  }
}
