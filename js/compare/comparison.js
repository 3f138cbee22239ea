// One prompt, run at several amounts of TAG.

import { fetchJobStatus } from "../reports/jobs.js";
import { translate } from "../shared/i18n.js";
import { collectUpstreamIds, isScalar, listInputs } from "../shared/prompt.js";
import { createComparisonPrompt, findOutputIds, getBranchNodeId, getOffInputs } from "./branches.js";
import { readMedia, runJob } from "./job.js";
import { computeValue, findStrengthInputs, formatAmount, roundAmount, writeAmount } from "./strength.js";

/** @import { Report } from "../reports/jobs.js" */
/** @import { Branch, Overrides } from "./branches.js" */
/** @import { JobOptions, Media } from "./job.js" */
/** @typedef {Media & { reports: Report[], reportError?: string }} Result */
/** @typedef {Branch & { amount: number, label: string, results: Result[] }} Variant It has a result for each output. */

export class Comparison {
  /** @type {Variant[]} Those that have run, in order of amount. The first is off. */
  variants = [];
  #tagIds;
  #strengthInputs;
  #workflow;

  /**
   * @param {Prompt} prompt
   * @param {Workflow} workflow
   * @param {string[]} tagIds The nodes to vary.
   */
  constructor(prompt, workflow, tagIds) {
    this.prompt = prompt;
    this.outputIds = findOutputIds(prompt, tagIds);
    this.#workflow = workflow;
    this.#tagIds = tagIds;
    this.#strengthInputs = findStrengthInputs(prompt, tagIds);
  }

  get isAdjustable() {
    return this.#strengthInputs.length > 0;
  }

  /** @param {JobOptions} options */
  runOffAndOn(options) {
    return this.#runVariants([this.#createVariant(0), this.#createVariant(1)], options);
  }

  /**
   * @param {number} amount
   * @param {JobOptions} options
   */
  async runAmount(amount, options) {
    const variant = this.#createVariant(amount);
    await this.#runVariants([variant], options);
    return variant;
  }

  /**
   * Return the amount halfway to the next variant in `direction`, or twice the strongest, if it is a new value.
   * @param {Variant} variant
   * @param {-1 | 1} direction
   */
  findNextAmount(variant, direction) {
    const neighbor = this.variants[this.variants.indexOf(variant) + direction];
    if (!this.isAdjustable || (!neighbor && direction < 0)) return undefined;
    const target = neighbor ? (variant.amount + neighbor.amount) / 2 : 2 * variant.amount;
    const amount = roundAmount(this.#strengthInputs[0], target);
    return this.variants.some((other) => other.amount === amount) ? undefined : amount;
  }

  /** @param {Variant} variant */
  writeToCanvas(variant) {
    writeAmount(this.#strengthInputs, variant.amount);
  }

  /**
   * @param {number} amount
   * @returns {Variant}
   */
  #createVariant(amount) {
    if (amount === 0) {
      const overrides = Object.fromEntries(this.#tagIds.map((id) => [id, getOffInputs(this.prompt[id])]));
      return { name: "off", overrides, amount, label: translate("compare.off"), results: [] };
    }
    /** @type {Overrides} */
    const overrides = {};
    for (const input of amount === 1 ? [] : this.#strengthInputs) {
      overrides[input.id] = { [input.name]: computeValue(input, amount) };
    }
    const label = formatAmount(this.#strengthInputs, amount) || translate("compare.on");
    return { name: `amount_${amount}`, overrides, amount, label, results: [] };
  }

  /**
   * @param {Variant[]} variants
   * @param {JobOptions} options
   */
  async #runVariants(variants, options) {
    // The earlier variants are no targets. They are in the prompt so that ComfyUI's cache keeps them.
    const branches = [...this.variants, ...variants];
    const { prompt, previewsByBranch } = createComparisonPrompt(this.prompt, this.#tagIds, this.outputIds, branches);
    const previews = variants.map((variant) => previewsByBranch.get(variant) ?? []);
    const targetIds = previews.flat().flatMap(Object.values).filter(Boolean);
    const entry = await runJob({ prompt, workflow: this.#workflow, targetIds }, options);
    const [, promptId, executedPrompt] = entry.prompt;
    const { reports, error } = await fetchJobStatus(promptId);

    variants.forEach((variant, variantIndex) => {
      variant.results = this.outputIds.map((outputId, outputIndex) => ({
        ...readMedia(entry.outputs, previews[variantIndex][outputIndex]),
        reports: this.#selectReports(reports, variant, outputId),
        reportError: error,
      }));
    });
    this.variants = branches.sort((a, b) => a.amount - b.amount);
    this.#adoptExecutedValues(executedPrompt);
  }

  /**
   * Return the reports of `variant` that concern `outputId`, each with its sampler's id on the canvas.
   * @param {Report[]} reports
   * @param {Variant} variant
   * @param {string} outputId
   */
  #selectReports(reports, variant, outputId) {
    const nodeIds = this.#tagIds.map((id) => getBranchNodeId(variant, id));
    const upstreamIds = [...collectUpstreamIds(this.prompt, [outputId])];
    return reports.flatMap((report) => {
      const sampler = upstreamIds.find((id) => getBranchNodeId(variant, id) === report.sampler);
      return sampler && nodeIds.includes(report.node) ? { ...report, sampler } : [];
    });
  }

  /**
   * Some packs draw a seed or a wildcard as a prompt is submitted. Later variants must get the same draw.
   * @param {Prompt} executedPrompt
   */
  #adoptExecutedValues(executedPrompt) {
    for (const { id, name, value } of listInputs(this.prompt)) {
      const executedValue = executedPrompt[id]?.inputs[name];
      if (isScalar(value) && isScalar(executedValue)) this.prompt[id].inputs[name] = executedValue;
    }
  }
}
