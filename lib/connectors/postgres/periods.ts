/** Short periods by key, which are forgotten when they end. */
export class Periods {
  private readonly ends = new Map<string, number>();

  /** Never shortens one. */
  begin(key: string, ms: number): void {
    if (ms <= this.leftMs(key)) return;
    const end = performance.now() + ms;
    this.ends.set(key, end);
    setTimeout(() => this.ends.get(key) === end && this.ends.delete(key), ms).unref();
  }

  leftMs(key: string): number {
    const end = this.ends.get(key);
    return end === undefined ? 0 : Math.max(end - performance.now(), 0);
  }
}
