/** Carry batches to the service in as few requests as it, and any proxy before it, will take. */

import type { SealedBatch } from "./batch.js";
import { asRequestError, type Connection, type Reply, type RequestError } from "./http.js";
import { isObject, monotonic } from "./values.js";

/** In one request. The service must create that many streams well within the client's timeout. */
const MAX_BATCHES = 500;
/** The same, for streams that it must recalibrate before it answers. */
export const MAX_AWAITED = 100;
/** Of batches that share a request: under the 1 MiB that a stock nginx allows. */
const MAX_BYTES = 900_000;
/** How long to do without what the service lacks: an upgrade is noticed soon, for little waste. */
export const ASK_AGAIN_SECONDS = 600;
/** Release 0.1.0 has no route for many streams, and a gateway may not let it through. */
const NOT_TOGETHER = [403, 404, 405, 422];

const JSON_BODY = { "Content-Type": "application/json" };

/** A batch, and why it was not stored. */
export type Answer = [SealedBatch, RequestError | null];

export class Courier {
  private maxBytes = MAX_BYTES;
  private aloneUntil = 0;

  constructor(private readonly connection: Connection) {}

  /**
   * The answers to each request in turn. It takes from `batches` only as it needs them.
   * With `wait`, a batch is answered only when its threshold covers it.
   */
  async *send(batches: Iterable<SealedBatch>, wait: boolean): AsyncGenerator<Answer[]> {
    const most = wait ? MAX_AWAITED : MAX_BATCHES;
    let parcel: SealedBatch[] = [];
    let size = 0;
    for (const batch of batches) {
      const length = Buffer.byteLength(batch.addressed());
      const fits = parcel.length < most && size + length <= this.maxBytes;
      if (parcel.length && !(fits && monotonic() >= this.aloneUntil)) {
        yield* this.sendParcel(parcel, size, wait);
        [parcel, size] = [[], 0];
      }
      parcel.push(batch);
      size += length;
    }
    if (parcel.length) yield* this.sendParcel(parcel, size, wait);
  }

  private async *sendParcel(
    parcel: SealedBatch[],
    size: number,
    wait: boolean,
  ): AsyncGenerator<Answer[]> {
    const query: Record<string, string> = wait ? { wait: "true" } : {};
    const [first] = parcel;
    if (first && parcel.length === 1) {
      yield [[first, await this.sendAlone(first, query).catch(asRequestError)]];
      return;
    }
    const answers = await this.sendTogether(parcel, query).catch(asRequestError);
    if (Array.isArray(answers)) {
      yield answers;
      return;
    }
    if (answers.status === 413) this.maxBytes = size / 2;
    else if (!NOT_TOGETHER.includes(answers.status)) throw answers;
    else this.aloneUntil = monotonic() + ASK_AGAIN_SECONDS;
    yield* this.send(parcel, wait);
  }

  private async sendAlone(batch: SealedBatch, query: Record<string, string>): Promise<null> {
    const [path, names] = batch.name.route("scores");
    const headers = { ...JSON_BODY, "Idempotency-Key": batch.key };
    const request = this.connection.request(path, { ...names, ...query }, headers, batch.body);
    if (isReceipt((await noteTried([batch], request)).document)) return null;
    throw this.connection.notUnderstood();
  }

  private async sendTogether(
    parcel: SealedBatch[],
    query: Record<string, string>,
  ): Promise<Answer[]> {
    const body = `{"batches":[${parcel.map((batch) => batch.addressed()).join(",")}]}`;
    const request = this.connection.request("/v1/scores", query, JSON_BODY, body);
    const { document, retryAfter } = await noteTried(parcel, request);
    const answers = isObject(document) ? document["batches"] : undefined;
    if (!Array.isArray(answers) || answers.length !== parcel.length) {
      throw this.connection.notUnderstood();
    }
    return parcel.map((batch, place) => [batch, this.errorIn(answers[place], retryAfter)]);
  }

  private errorIn(answer: unknown, retryAfter: number): RequestError | null {
    if (isObject(answer) && typeof answer["status"] === "number") {
      return this.connection.refusal(answer["status"], answer, retryAfter);
    }
    return isReceipt(answer) ? null : this.connection.notUnderstood();
  }
}

async function noteTried(batches: SealedBatch[], request: Promise<Reply>): Promise<Reply> {
  const unsent = await request.then(
    () => false,
    (error) => asRequestError(error).unsent,
  );
  for (const batch of batches) batch.tried ||= !unsent;
  return request;
}

function isReceipt(document: unknown): boolean {
  return isObject(document) && "accepted" in document;
}
