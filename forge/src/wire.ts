// What the Runtime sends. docs/forge.md and docs/chat-api.md are the reference.

export interface Share {
  name: string;
  path: string;
  network: string;
  ask: string;
  read_only: boolean;
  isolated: boolean;
  verify: string | null;
  allow: string[];
  hide: string[];
  protect: string[];
}

export interface Status {
  tenant: string | null;
  logged_in: boolean;
  revoked: boolean;
  online: boolean;
  connecting: boolean;
  paused: boolean;
  older_runtime: boolean;
  /** False where commands have no fence, and each one asks. */
  fenced?: boolean;
  needs_version: string | null;
  /** Why the link is down. */
  detail: string | null;
  share: Share | null;
  shares: { name: string; path: string }[];
  /** The turns that a window on this folder began, and that are not over. */
  at_work: AtWork[];
  /** The ids of the device's open turns that have used this folder. */
  open_turns: string[];
}

export interface AtWork {
  turn: string;
  conversation: string;
  title: string;
}

/** The turn was stopped on the device. */
export interface Stop {
  cause: string;
  reason: string;
}

export interface Question {
  id: string;
  title: string;
  turn: string;
  /** These two come from the agent. */
  request: string | null;
  purpose: string | null;
  details: string[];
  subject: string;
  warning: boolean;
  answers: { answer: string; label: string }[];
  handover: string | null;
}

export type Reversal = "undo" | "redo" | "apply" | "discard";

export interface ChangedFile {
  path: string;
  shown: string;
  /** Where it is on this computer. */
  file: string;
  /** The same, for a person. */
  location: string;
  /** Its old name. */
  source: string | null;
  change: string;
  autorun: boolean;
  state: "in force" | "undone" | "overtaken" | "in a copy" | "discarded";
  /** The turn to name when only this file is undone. */
  part: string;
  /** The parts that an office file no longer has. */
  lost: string[];
  /** Where it opens, if it is there. */
  opens: "editor" | "desktop" | null;
}

export interface Changes {
  /** For each action that is possible now, the turn to name in it. */
  actions: Partial<Record<Reversal, string>>;
  id: string;
  state: string;
  files: ChangedFile[];
  total: number;
  verification: number | null;
}

export interface DeviceTurn {
  turn: string;
  label: string;
  /** In milliseconds. */
  time: number;
}

/** What changed in a workbook or a document. */
export interface Compared {
  summary: string;
  remarks: string[];
  cells: { sheet: string; cell: string; before: string; after: string }[];
  paragraphs: Toned[][];
  /** How many more changes there are. */
  unlisted: number;
}

export type Versions = { before: string; after: string } | { summary: string; compared?: Compared };

/** One page of a file: a picture, or else text. */
export interface Page {
  page: number;
  pages: number;
  /** False if only a later version of the file is left. */
  is_turns_version: boolean;
  text: string;
  media_type: string;
  base64: string;
}

export interface Attachment {
  name: string;
  path?: string;
  selection?: { before: string; text: string; after: string };
  image?: string;
}

// The rest is the tenant's, passed on by the Runtime. It is shown as text and decides nothing.

export type Toned = [tone: string, text: string];
export type Mode = "code" | "plan";

export interface Step {
  number: number;
  kind: string;
  state: string;
  text: string;
  tool: string;
  verb: string;
  subject: string;
  marks: Toned[];
  lines: Toned[];
  shortened: boolean;
}

export interface News {
  turn: string;
  prompt: string;
  mode: Mode;
  attachments: string[];
  phase: string;
  status: string;
  /** Set once the work is over. */
  cause: string | null;
  can: string[];
  draft: string;
  steps: Step[];
  checklist: { text: string; done: boolean }[];
  plan: string[];
  reason: string;
  ending: { verification?: { command: string; output: string } | null };
  review: string;
  usage: { input_tokens: number; output_tokens: number; estimated: boolean; steps: number; seconds: number };
}

export interface Model {
  name: string;
  model: string;
  lane: string;
  destination: string;
}

export interface Listed {
  conversation: string;
  title: string;
  model: string;
  confined?: boolean;
  folders: string[];
  at_work: boolean;
  last_turn: string;
  last_turn_at: string;
  excerpt?: string;
}
