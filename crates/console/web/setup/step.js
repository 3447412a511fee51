// What the wizard's steps share: the live checks, and the buttons at the foot.

/** @import { View } from "../lib/dom.js" */
/** @import { Task } from "../lib/remote.js" */
/** @import { Checked, End } from "../lib/types.js" */
/** @import { Draft } from "./draft.js" */
import { focusSoon, h } from "../lib/dom.js";
import { kindName, plural } from "../lib/format.js";
import { button, form } from "../ui/controls.js";
import { iconOfKind } from "../ui/icons.js";
import { card, empty, loading, padded } from "../ui/layout.js";
import { codeBlock, errorNotice, findingList, hasFailure } from "../ui/notices.js";
import { EXISTING } from "./draft.js";

export const NAME_RULE = { pattern: "[A-Za-z0-9_\\-]+", title: "Letters, digits, _ and -" };
export const SECRET = { type: "password", autocomplete: "new-password" };

/** @typedef {{draft: Draft, next: () => void, back: () => void}} Wizard */

/** @param {End[]} [ends] */
export function existingChoices(ends = []) {
  return ends.map(({ name, kind }) => ({
    value: EXISTING + name,
    label: name,
    note: `Existing ${kindName(kind)}`,
    icon: iconOfKind(kind),
  }));
}

/** @param {Wizard} wizard @param {View[]} buttons */
export function foot({ draft, back }, ...buttons) {
  return h("div.step-foot", {}, h("div", {}, draft.step > 0 && button("Back", back)), h("div.row", {}, buttons));
}

/** @param {Checked} checked */
function tally({ findings }) {
  const [failures, warnings] = ["failure", "warning"].map((grade) => findings.filter((one) => one.severity === grade));
  if (failures.length) return `${plural(failures.length, "check")} failed`;
  return warnings.length ? `Passed, with ${plural(warnings.length, "warning")}` : "All checks passed";
}

/** @param {Pick<Task<Checked>, "data" | "error" | "isBusy">} task @param {string} promise What will be checked. */
export function checksCard({ data, error, isBusy }, promise) {
  const script = data?.script && h(
    "details",
    {},
    h("summary", {}, "Setup script for an administrator"),
    codeBlock("script", data.script),
  );
  const outcome = data ? padded(findingList(data.findings), script) : error && padded(errorNotice(error));
  const status = h("span.hint", { role: "status" }, isBusy ? "Checking…" : data && tally(data));
  return card(
    "Checks",
    status,
    outcome ?? (isBusy ? loading("Checking…") : empty("shield", "Not checked yet", promise)),
  );
}

/**
 * A step that takes a connection's details, and lets the user on once they are checked.
 * @param {Wizard} wizard
 * @param {{task: Task<Checked>, check: () => Promise<Checked>, promise: string, onEdit: () => void}} how
 * @param {View} fields
 */
export function connectionStep(wizard, { task, check, promise, onEdit }, fields) {
  const hasFailed = Boolean(task.data && hasFailure(task.data.findings));
  const hasPassed = Boolean(task.data) && !hasFailed;
  const submit = async () => {
    const checked = await task.run(check());
    if (checked && !hasFailure(checked.findings)) focusSoon("#next");
  };
  const oninput = () => {
    task.reset();
    onEdit();
  };
  return form(
    submit,
    { class: "stack" },
    h("div.halves", {}, h("div.card", { oninput }, padded(fields)), h("div.checks", {}, checksCard(task, promise))),
    foot(
      wizard,
      hasFailed && button("Go on anyway", wizard.next, { look: "plain" }),
      button(task.data ? "Check again" : "Check connection", "submit", {
        look: hasPassed ? "" : "primary",
        isBusy: task.isBusy,
      }),
      button("Next", wizard.next, { look: hasPassed ? "primary" : "", isOff: !hasPassed, props: { id: "next" } }),
    ),
  );
}
