// The time of a looping video. With sound, it is the audio device's time, so the frames can't drift from the sound.

import { HttpError } from "../shared/http.js";

export class LoopClock {
  /** @type {AudioContext | undefined} */
  #context;
  /** @type {Map<string, Promise<AudioBuffer>>} */
  #buffersByUrl = new Map();
  /** @type {AudioBufferSourceNode | undefined} */
  #source;
  #duration;
  /** @type {() => number} */
  #getUnwrappedTime = () => 0;
  /** Identifies the latest call of `start` or `stop`. */
  #requestCount = 0;

  /** @param {number} duration In seconds. */
  constructor(duration) {
    this.#duration = duration;
  }

  /** The position in the loop, in seconds. */
  get time() {
    return this.#getUnwrappedTime() % this.#duration;
  }

  /**
   * The time stays at `startTime` until the sound has loaded.
   * @param {number} startTime
   * @param {string | undefined} audioUrl
   */
  async start(startTime, audioUrl) {
    this.stop();
    const requestIndex = this.#requestCount;
    if (!audioUrl) {
      const originMs = performance.now();
      this.#getUnwrappedTime = () => startTime + (performance.now() - originMs) / 1000;
      return;
    }
    this.#getUnwrappedTime = () => startTime;
    const context = (this.#context ??= new AudioContext());
    const pendingBuffer = this.#buffersByUrl.get(audioUrl) ?? this.#loadBuffer(context, audioUrl);
    this.#buffersByUrl.set(audioUrl, pendingBuffer);
    const buffer = await pendingBuffer;
    if (requestIndex !== this.#requestCount) return;

    this.#source = new AudioBufferSourceNode(context, { buffer, loop: true });
    this.#source.connect(context.destination);
    const origin = context.currentTime;
    this.#source.start(origin, startTime);
    this.#getUnwrappedTime = () => startTime + Math.max(context.currentTime - origin - (context.outputLatency ?? 0), 0);
  }

  stop() {
    this.#requestCount++;
    this.#source?.stop();
    this.#source = undefined;
  }

  close() {
    this.stop();
    this.#context?.close();
    this.#context = undefined;
  }

  /**
   * Return the sound, cut or padded to the video's duration so that both loop together.
   * @param {AudioContext} context
   * @param {string} url
   */
  async #loadBuffer(context, url) {
    const response = await fetch(url);
    if (!response.ok) throw new HttpError("/view", response.status);
    const sound = await context.decodeAudioData(await response.arrayBuffer());
    const { numberOfChannels, sampleRate } = sound;
    const buffer = new AudioBuffer({ numberOfChannels, sampleRate, length: Math.round(this.#duration * sampleRate) });
    for (let channel = 0; channel < numberOfChannels; channel++) {
      buffer.copyToChannel(sound.getChannelData(channel), channel);
    }
    return buffer;
  }
}
