// The device's open questions, from `obsigen-runtime questions`: a process that never hears the tenant.

import { setTimeout as sleep } from "node:timers/promises";
import * as vscode from "vscode";
import type { Question } from "../wire";
import type { Device } from "./device";
import { powerShell, thisComputer } from "./programs";
import type { Running } from "./runtime";

type QuestionEvent =
  | ({ event: "open" } & Question)
  | { event: "closed"; id: string }
  | { event: "answered"; id: string; answer: string }
  | { event: "ready" | "error" };

const SHELL_START_MS = 3000;

export class Consent {
  readonly changed = new vscode.EventEmitter<{ opened: boolean }>();
  /** For each folder's path, the process that attends it and its open questions. */
  readonly #attending = new Map<string, { running: Running; open: Map<string, Question> }>();
  /** The line for each question that this window answered with To terminal. */
  readonly #handovers = new Map<string, string>();
  #folders: string[] = [];

  constructor(private readonly device: Device) {}

  /** One that is about no one folder comes from each process. */
  get questions(): Question[] {
    return [...new Map([...this.#attending.values()].flatMap(({ open }) => [...open])).values()];
  }

  answer(id: string, answer: string): void {
    const handover = this.questions.find((question) => question.id === id)?.handover;
    if (answer === "terminal" && handover) this.#handovers.set(id, handover);
    this.#send(id, { answer });
  }

  noteReading(id: string): void {
    this.#send(id, { reading: true });
  }

  get folders(): string[] {
    return this.#folders;
  }

  attend(folders: string[]): void {
    this.#folders = folders;
    for (const folder of this.#attending.keys()) if (!folders.includes(folder)) this.#leave(folder);
    for (const folder of folders) if (!this.#attending.has(folder)) this.#join(folder);
  }

  #send(id: string, message: object): void {
    [...this.#attending.values()].find(({ open }) => open.has(id))?.running.send({ id, ...message });
  }

  #join(folder: string): void {
    const open = new Map<string, Question>();
    const running = this.device.runtime.start(["questions", `--folder=${folder}`], (line) =>
      this.#hear(open, JSON.parse(line) as QuestionEvent),
    );
    this.#attending.set(folder, { running, open });
    void running.ended.then(async () => {
      await sleep(1000);
      if (this.#attending.get(folder)?.running !== running) return;
      this.#leave(folder);
      this.attend(this.#folders);
    });
  }

  #leave(folder: string): void {
    this.#attending.get(folder)?.running.close();
    this.#attending.delete(folder);
    this.changed.fire({ opened: false });
  }

  #hear(open: Map<string, Question>, message: QuestionEvent): void {
    if (message.event === "open") open.set(message.id, message);
    if (message.event === "closed") open.delete(message.id);
    if (message.event === "answered") {
      const line = this.#handovers.get(message.id);
      this.#handovers.delete(message.id);
      if (line && message.answer === "terminal") void typeInTerminal(line);
    }
    this.changed.fire({ opened: message.event === "open" });
  }
}

async function typeInTerminal(line: string): Promise<void> {
  const terminal = vscode.window.createTerminal({
    name: "Obsigen",
    message: "Nothing ran. If you press Enter, this runs with no fence and no undo.",
    // Other extensions type a line of their own, with Enter, into each new terminal that is not marked so.
    hideFromUser: true,
    // The user's usual terminal may be cmd or Git Bash, which would read the line's quotes differently.
    ...(process.platform === "win32" ? { shellPath: powerShell(thisComputer()) } : {}),
  });
  terminal.show(true); // without the keyboard, where Enter may still be down
  // Until the shell reads by itself, the terminal would cut a long line short.
  for (let waited = 0; !terminal.shellIntegration && waited < SHELL_START_MS; waited += 50) await sleep(50);
  terminal.sendText(line, false);
}
