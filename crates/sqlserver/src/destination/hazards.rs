//! What others can give a table that has the server alter, hide or drop its rows without an error.

use wakeline_core::{Error, Result, TableName};

use super::object_id;
use crate::Connection;

struct Hazard {
    /// For its name, if `@table` has it. It lacks the word SELECT.
    query: &'static str,
    effect: &'static str,
    remedy: &'static str,
}

const MASK: Hazard = Hazard {
    query: "name FROM sys.columns WHERE object_id = @table AND is_masked = 1 \
            AND HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'UNMASK') = 0",
    effect: "is a masked column, and Wakeline would store what it reads there",
    remedy: "Run GRANT UNMASK for Wakeline's user",
};

const POLICY: Hazard = Hazard {
    query: "y.name FROM sys.security_predicates f JOIN sys.security_policies y ON y.object_id = f.object_id \
            WHERE f.target_object_id = @table AND f.predicate_type = 0 AND y.is_enabled = 1",
    effect: "is a security policy, and may hide rows from Wakeline",
    remedy: "Turn it off, or feed a table of your own with `into`",
};

const IN_SERVER: &[Hazard] = &[
    MASK,
    POLICY,
    Hazard {
        query: "name FROM sys.indexes WHERE object_id = @table AND ignore_dup_key = 1",
        effect: "is an index with IGNORE_DUP_KEY, and would drop rows",
        remedy: "Drop it, or turn that option off",
    },
    Hazard {
        query: "name FROM sys.triggers WHERE parent_id = @table AND is_instead_of_trigger = 1 AND is_disabled = 0",
        effect: "is an INSTEAD OF trigger, and could drop changes",
        remedy: "Drop or disable it",
    },
];

/// A pool has neither triggers nor unique indexes, and does not tell who may unmask.
const IN_SYNAPSE: &[Hazard] = &[
    Hazard {
        query: "name FROM sys.columns WHERE object_id = @table AND is_masked = 1",
        remedy: "Drop the mask",
        ..MASK
    },
    Hazard { remedy: "Turn it off", ..POLICY },
];

pub(super) fn require_none(connection: &mut Connection, table: &TableName, is_synapse: bool) -> Result<()> {
    let hazards = if is_synapse { IN_SYNAPSE } else { IN_SERVER };
    let queries = hazards.iter().enumerate().map(|(number, hazard)| format!("SELECT {number}, {}", hazard.query));
    let query = format!("DECLARE @table int = {}; {}", object_id(table), Vec::from_iter(queries).join(" UNION ALL "));
    let Some(row) = connection.query(&query)?.pop() else { return Ok(()) };
    let (number, name): (usize, String) = (row.get(0)?, row.get(1)?);
    let Hazard { effect, remedy, .. } =
        hazards.get(number).ok_or_else(|| Error::internal("a hazard that was not asked for"))?;
    Err(Error::blocked(
        format!("in the destination, {name} of {table} {effect}"),
        format!("{remedy}. Then run `wakeline resume`."),
    ))
}
