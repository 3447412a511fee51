// The wizard's step for the destination.

/** @import { Choice } from "../ui/controls.js" */
/** @import { Draft } from "./draft.js" */
/** @import { Wizard } from "./step.js" */
import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field, radios } from "../ui/controls.js";
import { EXISTING } from "./draft.js";
import { connectionStep, existingChoices, NAME_RULE, SECRET } from "./step.js";

/** @type {Choice[]} */
const KINDS = [
  { value: "iceberg", label: "Iceberg", note: "A lake in a folder", icon: "iceberg" },
  { value: "snowflake", label: "Snowflake", note: "Streamed and merged", icon: "snowflake" },
];

/** @param {Draft} draft */
function snowflakeFields({ destination, snowflake, secrets }) {
  const byKey = [
    field("Private key", secrets, "private_key", { tag: "textarea", rows: 3, required: true, hint: "In PEM form." }),
    field("Passphrase", secrets, "private_key_passphrase", { ...SECRET, hint: "If the key is encrypted." }),
  ];
  return [
    field("Account", snowflake, "account", { span: 3, required: true, placeholder: "ORGANIZATION-ACCOUNT" }),
    field("Database", snowflake, "database", { span: 3, required: true }),
    field("Warehouse", snowflake, "warehouse", { span: 3, placeholder: "The user's own" }),
    field("Role", snowflake, "role", { span: 3, placeholder: "The user's own" }),
    field("User", snowflake, "user", { span: 3, required: true }),
    field("Log in with", destination, "login", { span: 3, options: { key: "A key pair", token: "An access token" } }),
    destination.login === "key" ? byKey : field("Access token", secrets, "token", { ...SECRET, required: true }),
    field("Private link URL", snowflake, "url", { placeholder: "None" }),
  ];
}

/** @param {Draft} draft */
function details(draft) {
  const { destination } = draft;
  const folder = {
    required: true,
    hint: "On the machine that runs Wakeline. A relative path starts beside the settings.",
  };
  const namespace = {
    placeholder: "{schema}",
    hint: "Where tables land. May use {pipeline}, {database} and {schema}.",
  };
  const naming = { ...NAME_RULE, placeholder: draft.destinationName(), hint: "What the settings call it." };
  const isNew = !destination.kind.startsWith(EXISTING);
  return h(
    "div.fields",
    {},
    destination.kind === "iceberg" && field("Lake folder", destination, "folder", folder),
    destination.kind === "snowflake" && snowflakeFields(draft),
    field(
      "Namespace",
      destination,
      "namespace",
      isNew ? namespace : { ...namespace, placeholder: "The destination's" },
    ),
    isNew && field("Destination name", destination, "name", naming),
  );
}

/** @param {Wizard} wizard */
export function destinationStep(wizard) {
  const { draft, draft: { destination } } = wizard;
  const how = {
    task: draft.destinationCheck,
    check: () => post("setup/destination", draft.destinationRequest()),
    promise: "Wakeline tests that it can write there.",
    onEdit: () => draft.offered.reset(),
  };
  return () => {
    const kinds = [...KINDS, ...existingChoices(draft.existing.data?.destinations)];
    const choice = radios("cards", "Destination", kinds, destination.kind, (kind) => destination.kind = kind);
    return connectionStep(wizard, how, [choice, details(draft)]);
  };
}
