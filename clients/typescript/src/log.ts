/** Say what is wrong once, and say when it is over. */

export interface Logger {
  warn(message: string): void;
  info?(message: string): void;
}

export class Log {
  private readonly causes = new Map<string, string>();

  constructor(private readonly logger: Logger) {}

  /** Warn, unless this cause is already troubling this task or another. */
  problem(task: string, message: string, cause = task): void {
    if (this.causes.get(task) === cause) return;
    const known = [...this.causes.values()].includes(cause);
    this.causes.set(task, cause);
    if (!known) this.say("warn", message);
  }

  recovered(task: string, message: string): void {
    if (this.causes.delete(task)) this.say("info", message);
  }

  private say(level: keyof Logger, message: string): void {
    try {
      this.logger[level]?.(`guardcal: ${message}`);
    } catch {
      // A broken logger must neither fail a request nor end the background rounds.
    }
  }
}
