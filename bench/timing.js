export const RUN_MS = Number(process.env.BENCH_RUN_MS ?? 2000);
export const WARM_UP_MS = 500;
export const PRODUCERS = 500;

/** Calls `step` from so many loops at once for so long. */
export async function repeat(loops, durationMs, step) {
  const end = performance.now() + durationMs;
  const loop = async (_, index) => {
    for (let round = 0; performance.now() < end; round++) await step(index, round);
  };
  await Promise.all(Array.from({ length: loops }, loop));
}
