// Between the extension and its panel.

import type {
  AtWork,
  ChangedFile,
  Changes,
  Compared,
  DeviceTurn,
  Mode,
  Model,
  News,
  Page,
  Question,
  Reversal,
} from "./wire";

export type NextStep = "signIn" | "cancelSignIn" | "share" | "resume" | "retry" | "openFolder" | "settings";

export interface Notice {
  title: string;
  text: string;
  /** The Runtime's own words on the cause. */
  cause?: string | null;
  /** The code to compare with the browser's. */
  code?: string;
  /** If set, the notice has a field for the tenant's address. */
  tenant?: string;
  steps: [NextStep, label: string][];
  tone: "welcome" | "warn";
  /** Whether turns can start all the same. */
  passable?: boolean;
}

/** The one state of a turn that the panel draws. */
export interface TurnState {
  name: "working" | "waiting" | "ended";
  /** What it is doing or waiting for, or why it ended early. */
  text: string;
  can: string[];
}

export interface Turn {
  news: News;
  state: TurnState;
}

/** How an undo, redo, apply or discard came out. */
export interface Outcome {
  complete: boolean;
  text: string;
  /** The same action can also take the files that it left alone. */
  forceable?: { action: Reversal; path: string | null };
}

/** What a turn changed, as the device tells it. */
export interface Review {
  turn: string;
  changes: Changes | null;
  outcome: Outcome | null;
  isBusy: boolean;
}

export interface Asked extends Question {
  /** What the user typed in this editor to start the turn. */
  typed: string | null;
}

export interface PanelState {
  notice: Notice | null;
  folder: string;
  /** Those that the conversation reaches. */
  folders: string[];
  canPickFolders: boolean;
  /** Running turns outside the open conversation. */
  elsewhere: AtWork[];
  /** The device's own turns in this folder, outside the open conversation. */
  deviceTurns: DeviceTurn[];
  isOnline: boolean;
  /** Whether commands run in a fence on this computer. */
  isFenced: boolean;
  /** The turns on show belong to a conversation that can't go on. */
  isClosed: boolean;
  models: Model[];
  /** The model of the open conversation, which keeps it. */
  model: string | null;
  attachments: { id: string; name: string }[];
  sending: boolean;
  error: string;
}

/** The message that is being written. */
export interface Draft {
  text: string;
  mode: Mode;
  model: string;
}

export type ToPanel =
  | { type: "draft"; draft: Draft }
  | { type: "state"; state: PanelState }
  | { type: "turns"; turns: Turn[] }
  | { type: "turn"; turn: Turn }
  | { type: "review"; review: Review }
  | { type: "questions"; questions: Asked[] }
  | { type: "sent"; prompt: string; acceptsPlan: boolean }
  | { type: "focus" };

export type FileAction = "compare" | "read" | "open" | "reveal";

/** To the tab that shows a workbook's or a document's changes. It answers with `file` messages. */
export interface ToComparison {
  turn: string;
  file: ChangedFile;
  compared: Compared;
}

/** To the tab that shows a file page by page. It answers with `page` and `file` messages. */
export interface ToReader {
  turn: string;
  file: ChangedFile;
  /** Or why it can't be shown. */
  page: Page | string;
}

export type FromWebview = FromPanel | { type: "page"; number: number };

export type FromPanel =
  | { type: "draft"; draft: Draft }
  | { type: "ready" | "attach" | "refresh" | "pickFolders" }
  | { type: "stop"; turn: string | null }
  | { type: "show"; conversation: string }
  | { type: "step"; step: NextStep; tenant: string }
  | { type: "send"; prompt: string; mode: Mode; model: string }
  | { type: "accept"; turn: string; prompt: string }
  | { type: "paste"; name: string; image: string }
  | { type: "detach" | "reading"; id: string }
  | { type: "answer"; id: string; answer: string }
  | { type: "review"; turn: string }
  | { type: "file"; turn: string; path: string; action: FileAction }
  | { type: "reverse"; turn: string; action: Reversal; path: string | null; force: boolean }
  | { type: "whole"; turn: string; step: number };
