// Which programs may be the Runtime. Never PATH, which can lead through a folder that a turn writes to,
// and never a bare name, for which Windows looks in the current directory first.

import { lstatSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { posix, win32 } from "node:path";
import { below } from "./paths";

export type Program = [executable: string, ...arguments: string[]];

export interface Choice {
  runtimePath: string;
  pythonPath: string;
  zipapp: string;
  workspace: string[];
}

export interface Computer {
  platform: string;
  home: string;
  variables: Record<string, string | undefined>;
  /** Where a path really leads, or null if nothing is there. */
  locate: (path: string) => string | null;
}

const VERSIONS = ["3.15", "3.14", "3.13", "3.12", "3.11"];

export function thisComputer(): Computer {
  return { platform: process.platform, home: homedir(), variables: process.env, locate };
}

/** In the order in which to try them. */
export function programs(choice: Choice, computer = thisComputer()): Program[] {
  const mayRun = (path: string) => isUsable(path, choice.workspace, computer);
  const all = computer.platform === "win32" ? onWindows(choice, computer, mayRun) : onPosix(choice, computer);
  return all.filter(([executable]) => mayRun(executable));
}

function onPosix({ runtimePath, pythonPath, zipapp }: Choice, { platform, home }: Computer): Program[] {
  if (runtimePath) return [[runtimePath]];
  if (pythonPath) return [[pythonPath, "-I", zipapp]];
  // On macOS, /usr/bin/python3 only offers to install the developer tools.
  const system = [platform === "darwin" ? "/opt/homebrew/bin" : "/usr/bin", "/usr/local/bin"];
  const names = ["python3", ...VERSIONS.map((version) => `python${version}`)];
  return [
    ...[...system, posix.join(home, ".local/bin")].map((place): Program => [`${place}/obsigen-runtime`]),
    ...system.flatMap((place) => names.map((name): Program => [`${place}/${name}`, "-I", zipapp])),
  ];
}

/** Windows starts no zipapp by itself, so an installed one needs a Python too. */
function onWindows(choice: Choice, computer: Computer, mayRun: (path: string) => boolean): Program[] {
  const { runtimePath, pythonPath, zipapp } = choice;
  if (isExe(runtimePath)) return [[runtimePath]];
  const installed = win32.join(computer.home, ".local/bin/obsigen-runtime.pyz");
  const zipapps = runtimePath
    ? [runtimePath].filter(mayRun)
    : [...(!pythonPath && mayRun(installed) ? [installed] : []), zipapp];
  const pythons = (pythonPath ? [pythonPath] : windowsPythons(computer)).filter(isExe);
  return zipapps.flatMap((file) => pythons.map((python): Program => [python, ...optionsFor(python), file]));
}

function optionsFor(python: string): string[] {
  // With no version, the launcher takes an active virtual environment, which may be in the workspace.
  const version = /[\\/]pyw?\.exe$/i.test(python) ? ["-3"] : [];
  // Without `-X utf8`, Python would write to a pipe in the computer's old code page.
  return [...version, "-I", "-X", "utf8"];
}

/** The launcher comes last: it finds a Python that is anywhere else. */
function windowsPythons({ variables: { LOCALAPPDATA, ProgramFiles, SystemRoot } }: Computer): string[] {
  const places: [root: string | undefined, rest: string][] = [
    ...VERSIONS.flatMap((version): typeof places => [
      [ProgramFiles, `Python${version.replace(".", "")}/python.exe`], // python.org, for all users
      [LOCALAPPDATA, `Programs/Python/Python${version.replace(".", "")}/python.exe`], // and for one
      [LOCALAPPDATA, `Python/pythoncore-${version}-64/python.exe`], // its install manager
      // The Store. Its python.exe and python3.exe are there even with no Python, and only advertise one.
      [LOCALAPPDATA, `Microsoft/WindowsApps/python${version}.exe`],
    ]),
    [SystemRoot, "py.exe"],
    [LOCALAPPDATA, "Programs/Python/Launcher/py.exe"],
  ];
  return places.flatMap(([root, rest]) => (root ? [win32.join(root, rest)] : []));
}

/** Windows' Python has a twin that opens no console window: pythonw.exe, pythonw3.13.exe or pyw.exe. */
export function windowlessTwin(executable: string, { locate }: Computer): string | null {
  const [, start, end] = /^(.*[\\/]py(?:thon)?)w?([\d.]*\.exe)$/i.exec(executable) ?? [];
  const twin = start && end && `${start}w${end}`;
  return twin && locate(twin) !== null ? twin : null;
}

/** The shell for which the Runtime writes a command's line on Windows. */
export function powerShell({ variables: { ProgramFiles, SystemRoot }, locate }: Computer): string {
  const newer = ProgramFiles && win32.join(ProgramFiles, "PowerShell/7/pwsh.exe");
  if (newer && locate(newer) !== null) return newer;
  return win32.join(SystemRoot ?? "C:/Windows", "System32/WindowsPowerShell/v1.0/powershell.exe");
}

/** A .cmd or .bat file would need a shell, which reads commands out of a folder's name. */
function isExe(path: string): boolean {
  return /\.exe$/i.test(path);
}

function isUsable(path: string, workspace: string[], { platform, home, locate }: Computer): boolean {
  // On Windows, \python.exe and C:python.exe depend on the current directory.
  const fullPath = platform === "win32" ? /^([a-z]:[\\/]|[\\/]{2})/i : /^\//;
  const spellings = (each: string) => {
    const real = locate(each);
    return real === null ? [] : [each, real];
  };
  if (!fullPath.test(path) || locate(path) === null) return false;
  const holds = (folder: string, each: string) => below(folder, each, platform) !== null;
  // A home folder can't be shared, so no turn writes to it.
  const shareable = workspace.flatMap(spellings).filter((folder) => !holds(folder, locate(home) ?? home));
  return !spellings(path).some((each) => shareable.some((folder) => holds(folder, each)));
}

function locate(path: string): string | null {
  try {
    return realpathSync.native(path); // which also spells out Windows' short names, as PROGRA~1
  } catch {
    return process.platform === "win32" && isStoreAlias(path) ? path : null;
  }
}

/** Such a program is a kind of link that Windows can start, but not follow. */
function isStoreAlias(path: string): boolean {
  try {
    return /[\\/]WindowsApps[\\/][^\\/]+$/i.test(path) && Boolean(lstatSync(path));
  } catch {
    return false;
  }
}
