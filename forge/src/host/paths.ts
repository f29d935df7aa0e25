// Paths as VS Code spells them, and as the Runtime does. On Windows those are c:\Reports and C:/Reports.

import { posix, win32 } from "node:path";

interface Address {
  scheme: string;
  path: string;
  fsPath: string;
}

/** The Runtime's name for the file that a document shows, or shows a version of. */
export function runtimePath({ scheme, path, fsPath }: Address, platform: string = process.platform): string {
  if (platform !== "win32") return path;
  // Only `fsPath` has the server of a network path.
  const slashed = (scheme === "file" ? fsPath : path).replaceAll("\\", "/");
  return slashed.replace(/^\/?([a-z]):/i, (_, drive: string) => `${drive.toUpperCase()}:`);
}

/** A Uri's path starts with a slash, even before a drive. */
export function uriPath(file: string): string {
  return file.startsWith("/") ? file : `/${file}`;
}

/** The way from `folder` to `path`, with forward slashes: "" for the folder itself, and null if it is outside. */
export function below(folder: string, path: string, platform: string = process.platform): string | null {
  const rules = platform === "win32" ? win32 : posix; // Windows' rules ignore case, and take either slash
  const way = rules.relative(folder, path);
  const steps = way.split(rules.sep);
  return steps[0] === ".." || rules.isAbsolute(way) ? null : steps.join("/");
}
