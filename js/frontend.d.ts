// The part of ComfyUI's frontend that the pack uses, as of versions 1.32 to 1.62.

type Prompt = Record<string, PromptNode>;
type PromptLink = [nodeId: string, outputIndex: number];

interface PromptNode {
  class_type: string;
  inputs: Record<string, unknown>;
  _meta?: { title?: string };
}

type QueueItem = [
  position: number,
  promptId: string,
  prompt: Prompt,
  extraData?: { extra_pnginfo?: { workflow?: Workflow } },
];

// A root graph stores each link as an array that starts with its id, and a subgraph as an object.
interface SerializedGraph {
  id: string;
  nodes: SerializedNode[];
  links: ([id: number, ...rest: unknown[]] | { id: number })[];
  inputs?: { linkIds?: number[] }[];
}

interface SerializedNode {
  id: string | number;
  type: string;
  inputs?: { link: number | null }[];
  outputs?: { links: number[] | null }[];
  widgets_values?: object;
}

interface Workflow extends SerializedGraph {
  extra?: Record<string, unknown>;
  definitions?: { subgraphs?: SerializedGraph[] };
}

interface OutputFile {
  filename: string;
  subfolder: string;
  type: string;
}

interface HistoryEntry {
  prompt: QueueItem;
  outputs: Record<string, { images?: OutputFile[]; audio?: OutputFile[]; text?: string[] }>;
  status: { completed: boolean; messages: [type: string, data: Record<string, string>][] };
}

interface QueueResponse {
  prompt_id: string;
  node_errors?: Record<string, { class_type: string; errors: { message: string; details: string }[] }>;
}

interface NodeDefinition {
  output_node: boolean;
  output: string[];
  input: Partial<Record<"required" | "optional", Record<string, [type: unknown, options?: Record<string, number>]>>>;
}

interface Graph {
  id: string;
  extra: Record<string, unknown>;
  nodes: GraphNode[];
  links: Map<number, GraphLink>;
  subgraphs: Map<string, Graph>;
  getNodeById(id: string | number): GraphNode | null | undefined;
  serialize(): Workflow;
}

interface GraphLink {
  id: number;
  originIsIoNode: boolean;
  origin_id: string | number;
  origin_slot: number;
  target_id: string | number;
  target_slot: number;
}

interface GraphNode {
  id: string | number;
  type: string;
  comfyClass?: string;
  title: string;
  mode: number;
  pinned: boolean;
  pos: [number, number];
  size: [number, number];
  graph: Graph;
  subgraph?: Graph;
  inputs: { name: string; type: string }[];
  outputs: object[];
  widgets?: Widget[];
  addDOMWidget(name: string, type: string, element: HTMLElement, options: object): Widget;
  findInputSlot(name: string): number;
  getInputLink(index: number): GraphLink | null;
  isInputConnected(index: number): boolean;
  computeSize(): [number, number];
  setSize(size: [number, number]): void;
  setDirtyCanvas(foreground: boolean, background: boolean): void;
}

interface Widget {
  name: string;
  type: string;
  value: unknown;
  label?: string;
  serialize?: boolean;
  disabled?: boolean;
  dynamicPrompts?: boolean;
  linkedWidgets?: Widget[];
  options?: { serialize?: boolean };
  callback?(value: unknown): void;
  beforeQueued?(): void;
  afterQueued?(): void;
  onPointerDown?(pointer: CanvasPointer, node: GraphNode, canvas: GraphCanvas): boolean;
}

interface CanvasPointerEvent extends PointerEvent {
  canvasX: number;
  canvasY: number;
}

interface CanvasPointer {
  eDown: CanvasPointerEvent;
  onClick?(event: CanvasPointerEvent): void;
  onDrag?(event: CanvasPointerEvent): void;
}

interface GraphCanvas {
  graph: Graph | null;
  emitBeforeChange(): void;
  emitAfterChange(): void;
  processSelect(node: GraphNode, event: CanvasPointerEvent): void;
}

interface Extension {
  name: string;
  setup?(): void | Promise<void>;
  beforeConfigureGraph?(workflow: Workflow): void;
  nodeCreated?(node: GraphNode): void;
  getNodeMenuItems?(node: GraphNode): { content: string; callback(): void }[];
}

declare const LiteGraph: { registered_node_types: Record<string, { nodeData?: NodeDefinition } | undefined> };

declare module "*/scripts/app.js" {
  export const app: {
    graph: Graph;
    rootGraph?: Graph;
    canvas: GraphCanvas;
    extensionManager: { workflow: { activeWorkflow: object }; setting: { get(id: "Comfy.Locale"): string } };
    registerExtension(extension: Extension): void;
    graphToPrompt(): Promise<{ output: Prompt; workflow: Workflow }>;
  };
}

declare module "*/scripts/api.js" {
  export const api: {
    apiURL(route: string): string;
    fetchApi(route: string, options?: RequestInit): Promise<Response>;
    getCustomNodesI18n(): Promise<Record<string, { tag?: object } | undefined>>;
    addEventListener(type: string, listener: (event: CustomEvent) => void): void;
    removeEventListener(type: string, listener: (event: CustomEvent) => void): void;
    queuePrompt(
      position: number,
      data: { output: Prompt; workflow: Workflow },
      options: { partialExecutionTargets: string[] },
    ): Promise<QueueResponse>;
    deleteItem(type: "queue", promptId: string): Promise<unknown>;
    interrupt(promptId: string): Promise<void>;
  };
}
