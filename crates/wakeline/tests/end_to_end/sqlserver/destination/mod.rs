//! SQL Server as the destination.

mod conformance;
mod mapping;
mod neighbours;
mod synapse;
mod values;

use wakeline_sqlserver::Capture;
use wakeline_testkit::sqlserver::{self, Target};
use wakeline_testkit::{SourceRig, Trial};

use crate::trial_into;

const PREDICATE: &str =
    "CREATE FUNCTION dbo.mine(@id int) RETURNS TABLE WITH SCHEMABINDING AS RETURN SELECT 1 AS yes WHERE @id = 1";
const POLICY: &str = "CREATE SECURITY POLICY dbo.hiding ADD FILTER PREDICATE dbo.mine(id) ON dbo.items";

fn target() -> Target {
    Target::on(&sqlserver::Server::any())
}

fn from_sqlserver(script: &str) -> Trial<sqlserver::Database, Target> {
    let server = sqlserver::Server::any();
    let source = server.database(Capture::Cdc);
    source.run_script(script);
    Trial::new(env!("CARGO_BIN_EXE_wakeline"), source, Target::on(&server))
}
