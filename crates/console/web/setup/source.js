// The wizard's step for the source.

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
  { value: "postgres", label: "PostgreSQL", note: "Logical replication", icon: "database" },
  { value: "sqlserver", label: "SQL Server", note: "CDC, change tracking", icon: "database" },
  { value: "oracle", label: "Oracle", note: "LogMiner (preview)", icon: "database" },
];
const ENTRIES = [{ value: "fields", label: "Enter details" }, { value: "url", label: "Paste a URL" }];

const POSTGRES = {
  port: "5432",
  url: "postgres://user@host:5432/database",
  forms: "A libpq or JDBC URL, with any options.",
  tls: {
    "": "Encrypt if the server can",
    "sslmode=require": "Always encrypt",
    "sslmode=verify-full": "Always encrypt, and verify the server",
    "sslmode=disable": "Do not encrypt",
  },
};
const SQL_SERVER = {
  port: "1433",
  url: "sqlserver://user@host:1433/database",
  forms: "A URL, or a JDBC or ADO.NET connection string.",
  tls: {
    "": "Encrypt, and verify the server",
    "encrypt=strict": "Strict (TDS 8)",
    "trustServerCertificate=true": "Encrypt, and trust any certificate",
    "encrypt=false": "Do not encrypt",
  },
};
const ORACLE = {
  port: "1521",
  url: "oracle://user@host:1521/service",
  forms: "A URL, or a JDBC string.",
  tls: { "": "Do not encrypt", "protocol=tcps": "Encrypt, and verify the server" },
};

/** @param {Draft} draft */
function details(draft) {
  const { source } = draft;
  const usual = source.kind === "postgres" ? POSTGRES : source.kind === "oracle" ? ORACLE : SQL_SERVER;
  const byUrl = [
    field("Connection URL", source, "url", { required: true, placeholder: usual.url, hint: usual.forms }),
    field("Password", source, "password", { ...SECRET, hint: "If the URL does not have it." }),
  ];
  const byFields = [
    field("Host", source, "host", { span: 4, required: true, placeholder: "db.example.com" }),
    field("Port", source, "port", { span: 2, placeholder: usual.port, inputmode: "numeric", pattern: "\\d{1,5}" }),
    field(usual === ORACLE ? "Service" : "Database", source, "database", { required: true }),
    field("User", source, "user", { span: 3, required: true }),
    field("Password", source, "password", { ...SECRET, span: 3 }),
    field("Encryption", source, "tls", { options: usual.tls }),
  ];
  const naming = { ...NAME_RULE, placeholder: draft.sourceName(), hint: "What the settings call it." };
  return [
    radios("segments", "How to connect", ENTRIES, source.entry, (entry) => source.entry = entry),
    h("div.fields", {}, source.entry === "url" ? byUrl : byFields, field("Source name", source, "name", naming)),
  ];
}

/** @param {Wizard} wizard */
export function sourceStep(wizard) {
  const { draft, draft: { source } } = wizard;
  const how = {
    task: draft.sourceCheck,
    check: () => post("setup/source", draft.sourceRequest()),
    promise:
      "Wakeline connects, tests what replication needs, and gives the SQL for what is missing. It changes nothing.",
    onEdit: () => draft.offered.reset(),
  };
  return () => {
    const kinds = [...KINDS, ...existingChoices(draft.existing.data?.sources)];
    return connectionStep(wizard, how, [
      radios("cards", "Source", kinds, source.kind, (kind) => Object.assign(source, { kind, tls: "" })),
      !source.kind.startsWith(EXISTING) && details(draft),
    ]);
  };
}
