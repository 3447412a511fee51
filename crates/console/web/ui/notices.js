// Errors and findings, with their remedies ready to copy.

/** @import { View } from "../lib/dom.js" */
/** @import { ApiError } from "../lib/api.js" */
/** @import { Finding } from "../lib/types.js" */
import { h } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { overview } from "../lib/session.js";
import { button } from "./controls.js";
import { icon } from "./icons.js";
import { toast } from "./toasts.js";

const STATEMENT = /(?:ALTER|CREATE|DROP|EXEC|GRANT|RECONFIGURE|SELECT|USE)\b(?:"[^"]*"|'[^']*'|\[[^\]]*\]|[^;"'`[])*;/;
// A quoted name must not pass for SQL, whatever it holds.
const OUTSIDE_QUOTES = /(?<=^[^"]*(?:"[^"]*"[^"]*)*)/;
const SQL = new RegExp(`(?<=^|[:.;]\\s)${OUTSIDE_QUOTES.source}((?:${STATEMENT.source}\\s*)+)`);
const SEVERITIES = { ok: "Passed", info: "Note", warning: "Warning", failure: "Failed" };

/** @param {string} text */
async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    toast("ok", "Copied");
  } catch {
    toast("warning", "The browser does not allow copying here. Select the text and copy it.");
  }
}

/** @param {string} label Such as "SQL". @param {string} text */
export function codeBlock(label, text) {
  const props = { "aria-label": `Copy ${label}` };
  const copier = button("Copy", () => copy(text), { icon: "copy", look: "small", props });
  return h("div.code", { class: text.includes("\n") && "lines" }, h("pre", {}, text), copier);
}

/** Sets `backticked` words as code, which one click selects. @param {string} text */
function prose(text) {
  return text.split(/`([^`]+)`/).map((part, index) => index % 2 ? h("code", {}, part) : part);
}

/** @param {string} text Sentences, with SQL among them. */
function remedyView(text) {
  const parts = text.split(SQL).map((part) => part.trim());
  return parts.map((part, index) => index % 2 ? codeBlock("SQL", part) : part && h("p.remedy", {}, prose(part)));
}

/**
 * @param {keyof typeof SEVERITIES} severity @param {string} message
 * @param {string | null} [remedy] @param {View} [action]
 */
export function notice(severity, message, remedy, action) {
  const title = h("p.message", {}, h("span.unseen", {}, `${SEVERITIES[severity]}: `), prose(sentence(message)));
  const body = h("div.notice-body", {}, title, remedy && remedyView(remedy));
  return h("div.notice", { class: severity }, icon(severity), body, action);
}

/** @param {ApiError | undefined} error @param {View} [action] */
export function errorNotice(error, action) {
  return error && h("div", { role: "alert" }, notice("failure", error.message, error.remedy, action));
}

/** Why a part of a page is out of date, unless all of it is, which the shell says. @param {{error?: ApiError}} poll */
export const pollNotice = ({ error }) => overview.error ? undefined : errorNotice(error);

/** The gravest first. @param {Finding[]} findings */
export function findingList(findings) {
  const sorted = ["failure", "warning", "ok"].flatMap((grade) => findings.filter((one) => one.severity === grade));
  return h("ul.findings", {}, sorted.map((one) => h("li", {}, notice(one.severity, one.message, one.remedy))));
}

/** @param {Finding[]} findings */
export const hasFailure = (findings) => findings.some((finding) => finding.severity === "failure");
