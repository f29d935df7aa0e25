// Starts the Runtime's commands, and ends those that are left when the window closes.

import { type ChildProcess, spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { type Computer, type Program, thisComputer, windowlessTwin } from "./programs";

export interface Ended {
  code: number | null;
  stdout: string;
  stderr: string;
}

export interface Running {
  send(message: object): void;
  /** Closes its input, on which `editor` and `questions` finish their work and end. */
  close(): void;
  /** At once, and on Windows with no chance to clean up. Only for a command that has changed nothing yet. */
  kill(): void;
  ended: Promise<Ended>;
}

const DONE_IN_PART = 3;
const KEPT_CHARACTERS = 4000;
const LAST_OUTPUT_MS = 2000;

export class Runtime {
  readonly #children = new Set<ChildProcess>();

  constructor(
    readonly program: Program,
    private readonly log: (line: string) => void,
  ) {}

  /** Throws the Runtime's own message unless the command was done, at least in part. */
  async run(...words: string[]): Promise<Ended> {
    const lines: string[] = [];
    const running = this.start(words, (line) => lines.push(line));
    running.close();
    const ended = { ...(await running.ended), stdout: lines.join("\n") };
    if (ended.code !== 0 && ended.code !== DONE_IN_PART) throw new Error(causeOf(ended));
    return ended;
  }

  start(words: string[], onLine: (line: string) => void): Running {
    const [named, ...first] = this.program;
    const { executable, ...options } = launchOf(named, thisComputer());
    const child = spawn(executable, [...first, ...words], { ...options, env: environment() });
    let stderr = "";
    this.#children.add(child);
    createInterface(child.stdout).on("line", onLine);
    createInterface(child.stderr).on("line", (line) => {
      this.log(line);
      stderr = `${stderr}${line}\n`.slice(-KEPT_CHARACTERS);
    });
    child.stdin.on("error", () => undefined); // `ended` tells of it
    child.on("error", (error) => (stderr += error.message));
    // On Windows, a program that it started can inherit the pipes and keep "close" from ever coming.
    child.on("exit", () => {
      const letGo = () => [child.stdout, child.stderr].forEach((pipe) => pipe.destroy());
      setTimeout(() => setImmediate(letGo), LAST_OUTPUT_MS).unref(); // after Node has read what is waiting
    });
    const ended = new Promise<Ended>((resolve) => {
      child.on("close", (code) => {
        this.#children.delete(child);
        resolve({ code, stdout: "", stderr: stderr.trim() });
      });
    });
    return {
      send: (message) => child.stdin.write(`${JSON.stringify(message)}\n`),
      close: () => child.stdin.end(),
      kill: () => child.kill(),
      ended,
    };
  }

  /** An undo that is under way is left to finish. */
  dispose(): void {
    for (const child of this.#children) child.stdin?.end();
  }
}

/**
 * Detached, it has no terminal: the one that started the editor is no place for a question.
 * It also outlives the window, to finish an undo. On Windows, Node kills any other child when it ends.
 */
export function launchOf(executable: string, computer: Computer) {
  if (computer.platform !== "win32") return { executable, cwd: "/", detached: true };
  const twin = windowlessTwin(executable, computer);
  return {
    executable: twin ?? executable,
    // Windows looks here for programs and libraries, and any user can add a folder to a drive's root.
    cwd: computer.variables.SystemRoot ?? "C:\\Windows",
    // What a detached console program starts gets a console window, which can't be hidden from here.
    detached: twin !== null,
    windowsHide: true,
  };
}

export function causeOf({ code, stderr }: Ended): string {
  return stderr || (code === null ? "The Runtime was killed." : `The Runtime ended with status ${code}.`);
}

function environment(): NodeJS.ProcessEnv {
  const own = Object.entries(process.env).filter(([name]) => !/^(ELECTRON|VSCODE)_/.test(name));
  return { ...Object.fromEntries(own), NO_COLOR: "1", PYTHONIOENCODING: "utf-8" };
}
