"""Independent readers for the tests, kept in one process because importing them takes seconds.

Each line of stdin is a JSON object: "op" names a function in OPS and the other keys are its arguments.
Each line of stdout is {"ok": result} or {"error": text}.
"""

import json
import os
import sys
import traceback
from collections.abc import Callable

import delta_reader
import files_reader
import lake_audit
import lake_meddler
import lake_reader
import mssql_reader
import mssql_target
import oracle_reader
import postgres_reader
import postgres_target

OPS: dict[str, Callable[..., object]] = {
    "postgres": postgres_reader.read_tables,
    "replica": postgres_target.read_tables,
    "replica_select": postgres_target.select,
    "replica_meddle": postgres_target.meddle,
    "replica_audit": postgres_target.audit,
    "sqlserver": mssql_reader.read_tables,
    "sqlserver_script": mssql_reader.run_script,
    "sqlserver_workload": mssql_reader.run_workload,
    "sqlserver_target": mssql_target.read_tables,
    "sqlserver_select": mssql_target.select,
    "sqlserver_meddle": mssql_target.meddle,
    "sqlserver_audit": mssql_target.audit,
    "tsql_check": mssql_reader.check_syntax,
    "oracle": oracle_reader.read_tables,
    "oracle_script": oracle_reader.run_script,
    "oracle_workload": oracle_reader.run_workload,
    "delta": delta_reader.read_tables,
    "delta_select": delta_reader.select,
    "delta_versions": delta_reader.versions,
    "delta_facts": delta_reader.facts,
    "delta_audit": delta_reader.audit,
    "delta_meddle": delta_reader.meddle,
    "files": files_reader.read_tables,
    "files_changes": files_reader.changes,
    "files_versions": files_reader.versions,
    "files_audit": files_reader.audit,
    "iceberg": lake_reader.read_tables,
    "iceberg_select": lake_reader.select,
    "iceberg_metadata": lake_reader.metadata,
    "iceberg_query": lake_reader.query,
    "iceberg_versions": lake_reader.versions,
    "iceberg_audit": lake_audit.audit,
    "iceberg_meddle": lake_meddler.meddle,
}


def answer(line: bytes) -> str:
    try:
        request = json.loads(line)
        return json.dumps({"ok": OPS[request.pop("op")](**request)})
    except Exception as error:
        return json.dumps({"error": f"{type(error).__name__}: {error}\n{traceback.format_exc(limit=4, chain=False)}"})


def main() -> None:
    # Whatever a library prints must not be taken for a reply.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    for line in sys.stdin.buffer:
        print(answer(line), file=replies, flush=True)


if __name__ == "__main__":
    main()
