// The one thing that stands between the user and a turn, and the next step.

import type { Notice } from "../messages";
import type { Status } from "../wire";

export interface Facts {
  platform: string;
  folder: string | null;
  failure: { kind: "python" | "setting" | "stopped" | "files"; cause: string | null } | null;
  status: Status | null;
  signingIn: { page: string; code: string } | null;
  /** The address of the last attempt to sign in. */
  typedTenant: string;
  fenceFault: string | null;
  /** How many models the tenant offers, or why it did not say. */
  models: number | string | null;
}

const RETRY: Notice["steps"] = [["retry", "Try again"]];

/** Until the Runtime has said, Windows is taken to have no fence. */
export function isFenced({ status, platform }: Facts): boolean {
  return status?.fenced ?? platform !== "win32";
}

export function noticeFor(facts: Facts): Notice | null {
  const { status } = facts;
  if (facts.folder === null) {
    return welcome("Open a folder", "The agent works in one folder.", [["openFolder", "Open a folder"]]);
  }
  if (facts.failure) return { ...FAILURES[facts.failure.kind], cause: facts.failure.cause };
  if (!status) return welcome("Starting", "The first start unpacks the Runtime, and takes a moment.", []);
  return aboutLogin(facts, status) ?? aboutLink(facts.folder, status, isFenced(facts)) ?? aboutWork(facts);
}

const FAILURES = {
  python: warn(
    "Forge needs Python",
    "Install Python 3.11 or newer (on Windows: the 64-bit one from python.org; on Ubuntu: sudo apt install " +
      "python3; on macOS: brew install python@3.13), or give its full path in your user setting obsigen.pythonPath.",
    [...RETRY, ["settings", "Open the setting"]],
  ),
  setting: warn(
    "The Runtime did not start",
    "Your user setting obsigen.runtimePath must be the full path of a current obsigen-runtime outside this " +
      "workspace. Correct it, or clear it to use the one that Forge carries.",
    [["settings", "Open the setting"]],
  ),
  stopped: warn("The Runtime has stopped", "Nothing of this window's is running.", RETRY),
  files: warn("The Runtime can't use its files", "Forge goes on as soon as that is put right.", []),
};

function aboutLogin({ signingIn, typedTenant }: Facts, status: Status): Notice | null {
  if (signingIn) {
    const text = `Check that ${signingIn.page} shows this code, and approve it there.`;
    return {
      ...welcome("Approve in your browser", text, [["cancelSignIn", "Cancel"]]),
      code: signingIn.code,
    };
  }
  if (status.logged_in) return null;
  const steps: Notice["steps"] = [["signIn", "Sign in"]];
  const notice = status.revoked
    ? warn("This device was revoked", "The tenant no longer accepts it. Sign in again to go on.", steps)
    : welcome("Sign in to Obsigen", "You sign in once, in your browser, for this whole computer.", steps);
  return { ...notice, tenant: typedTenant || (status.tenant ?? "") };
}

function aboutLink(folder: string, status: Status, hasFence: boolean): Notice | null {
  if (!status.share) {
    const limits = hasFence
      ? "Secret files stay hidden, commands run in a fence, and you can undo every turn."
      : "Its file tools can't read secret files, and you can undo what a turn changes in this folder. " +
        "Commands have no fence here: each one asks you first, and then runs with all your rights.";
    const text =
      `The agent can then read and change ${folder}, and what it reads goes to ${status.tenant ?? ""}. ` +
      limits;
    return welcome("Share this folder?", text, [["share", "Share this folder"]]);
  }
  if (status.older_runtime) {
    const text = "It can't stop a turn for good. Stop it, and Forge connects by itself; or update it.";
    return warn("An older Runtime is running", text, []);
  }
  if (status.paused) {
    return warn("This device is paused", "Every request is refused.", [["resume", "Resume"]]);
  }
  if (status.connecting) return welcome("Connecting", `To ${status.tenant ?? ""}.`, []);
  if (!status.online) {
    const text = "Check your network or VPN, or ask its administrator. Undo and the audit work meanwhile.";
    const steps: Notice["steps"] = [...RETRY, ["signIn", "Sign in again"]];
    return { ...warn("The tenant is out of reach", text, steps), cause: status.detail };
  }
  if (status.needs_version) {
    const text = `The tenant needs version ${status.needs_version} or newer. Install the newer Forge or Runtime.`;
    return warn("An update is needed", text, []);
  }
  return null;
}

function aboutWork({ models, fenceFault }: Facts): Notice | null {
  if (typeof models === "string") {
    return { ...warn("The tenant's chat did not answer", "Nothing was sent.", RETRY), cause: models };
  }
  if (models === 0) {
    return warn("The tenant has no model", "Ask its administrator to set one up under Chat.", RETRY);
  }
  if (!fenceFault) return null;
  const text = "There is no fence here. The agent can still read and edit files.";
  return { ...warn("Commands can't run", text, RETRY), cause: fenceFault, passable: true };
}

function welcome(title: string, text: string, steps: Notice["steps"]): Notice {
  return { title, text, steps, tone: "welcome" };
}

function warn(title: string, text: string, steps: Notice["steps"]): Notice {
  return { title, text, steps, tone: "warn" };
}
