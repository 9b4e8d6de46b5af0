// What the server sends. graph-server/src/inspector is the other side.

type Fields = Record<string, unknown>;
type Status = "empty" | "running" | "paused" | "waiting" | "done" | "failed" | "cancelled" | "abandoned";

interface ServerInfo {
  graphs: string[];
  caller?: { id: string; is_admin: boolean };
}

interface ThreadRecord {
  id: string;
  graph: string;
  status: Status;
  runs: number;
  created_ms: number;
  updated_ms: number;
  metadata?: Fields;
  forked_from?: [string, string];
  bookmarks?: Record<string, string>;
  pruned?: boolean;
  revision?: number;
}

interface Checkpoint {
  id: string;
  parent: string | null;
  step: number;
  source: "input" | "loop" | "update" | "fork";
  ran: string[];
  next: string[];
  run: number | null;
  time_ms: number;
}

interface Outline {
  nodes: { name: string; graph?: Outline | null }[];
  edges: { from: string; to: string; kind: string }[];
  channels: { name: string; reducer: string; kind?: string | null; input: boolean; output: boolean }[];
}

/** A list has only its last items, from `start`, and files have only their sizes. */
interface Channel {
  name: string;
  kind: string | null;
  value: unknown;
  start: number;
  /** The bytes of each long text that a private map has left out. The route `entry` gives them. */
  omitted: Record<string, number> | null;
}

interface Question {
  id: string;
  source?: string;
  node: string;
  question: unknown;
  /** The JSON Schema of its answer. */
  schema?: unknown;
  /** A sentence on why it is asked again. */
  changed?: string;
  /** Its task failed after it was answered. */
  is_answered?: boolean;
  /** When `default` becomes its answer. */
  deadline_ms?: number;
  default?: unknown;
}

/** A time or a signal that a task waits for. With both, whichever is first. */
interface Wait {
  source?: string;
  node: string;
  until_ms?: number;
  signal?: string;
  /** Why the last signal of that name did not fit. */
  refused?: string;
}

interface Snapshot {
  checkpoint: Checkpoint;
  channels: Channel[];
  next: string[];
  pending: [node: string, channel: string, write: unknown][];
  interrupts: Question[];
  waits: Wait[];
  failures: [node: string, error: string][];
  waiting_joins: { target: string; missing: string[] }[];
}

interface Change {
  at: "whole" | { item?: number; key?: string; line?: number };
  before?: unknown;
  after?: unknown;
  inside?: Change[];
  by?: Author;
  /** Who made earlier parts of it, oldest first. */
  earlier?: Author[];
}

interface Author {
  thread: string;
  checkpoint: string;
  source: Checkpoint["source"];
  task: string | null;
  node: string | null;
  undone: boolean;
}

/** The part of one run in which a graph was at work. */
interface Period {
  run: number;
  status: Status;
  start_ms: number;
  end_ms: number;
}

interface Run {
  number: number;
  start: Fields;
  status: Status;
  started_ms: number;
  working_ms?: number;
  usage?: Record<string, number>;
  error?: string;
}

interface FileVersion {
  type: "absent" | "file" | "link" | "folder" | "not_scanned";
  mode?: number;
  target?: string;
}

interface FileChange {
  path: string;
  kind: string;
  before?: FileVersion | null;
  after?: FileVersion | null;
  is_outside?: boolean;
  is_partly_outside?: boolean;
}

interface PathWithReason {
  path: string;
  reason: string;
}

/** The answer of /threads/{id}/rewind. */
interface Rewound {
  at: string;
  checkpoint: string | null;
  saved: string | null;
  folder: string | null;
  changes: FileChange[];
  conflicts: PathWithReason[];
  left_alone: (PathWithReason & { was_changed: boolean })[];
  commands_untracked: boolean;
  was_unfinished: boolean;
}

/** Where a search matched. */
interface Excerpt {
  checkpoint: string;
  role: string;
  parts: [text: string, isMatch: boolean][];
}

/** The answer of each route under /inspector/api. */
interface Routes {
  threads: {
    total: number;
    threads: (ThreadRecord & { title: string | null; excerpt?: Excerpt })[];
    damaged: { thread: string; problem: string }[];
  };
  thread: {
    record: ThreadRecord;
    served: string | null;
    /** The id of its last run's assistant, unless that is the graph's own. */
    assistant: string | null;
    has_workspace: boolean;
    title: string | null;
    newest: string | null;
    nested: string[];
    /** The start of each message in its inbox that no run has read. */
    unread: string[];
  };
  runs: { total: number; usage: Record<string, number>; working_ms: number; newest: Run[] };
  history: Checkpoint[];
  outline: Outline;
  nested: { title: string | null; newest: Checkpoint; periods: Period[] };
  calls: {
    known: number;
    starts: {
      graph: string;
      call: { id: string; item?: string } | null;
      is_copy: boolean;
      given: [payload: unknown, channel: unknown] | null;
    }[];
  };
  periods: Period[];
  fork: { is_editable: boolean; input: Fields | null };
  state: Snapshot;
  items: { start: number; items: unknown[] };
  entry: { value: unknown };
  "pending-file": { text?: string | null; problem?: string };
  diff: { channel: string; kind: string | null; changes: Change[]; total: number }[];
  "file-changes": { changes: FileChange[]; matching: number; total: number } | null;
  "file-diff": { type: string; unified?: string; is_cut?: boolean };
}

interface ToolCall {
  id: string;
  name: string;
  args: unknown;
}

interface Message {
  id: string | undefined;
  role: string;
  text: string;
  reasoning: string;
  images: string[];
  attachments: { name: string | undefined; mediaType: string; url: string }[];
  calls: ToolCall[];
  /** The id of the call that it is the result of. */
  answers: string | undefined;
  name: string | undefined;
  error: string | undefined;
  /** What a person put in the place of the call that it is the result of. */
  instead: { kind: "answered" } | { kind: "edited"; call?: Omit<ToolCall, "id"> } | undefined;
  /** Why a reply is not whole. */
  flaw: string | undefined;
  model: string | undefined;
  tokens: [input: number, output: number] | undefined;
}

/** A part of the page. `update` runs once a frame at most, whenever anything has changed. */
interface View {
  element: HTMLElement;
  update(): void;
}
