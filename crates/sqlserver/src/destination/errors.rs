//! What the server's errors mean when it is the destination.

use mssql_tds::error::Error as DriverError;
use wakeline_core::Error;

use crate::errors::{SEE_CHECK, SEE_SETUP, from_driver};

pub(super) const ALLOW_SNAPSHOTS: &str = "Run: ALTER DATABASE CURRENT SET ALLOW_SNAPSHOT_ISOLATION ON;";

pub(super) fn explain(error: DriverError) -> Error {
    let number = match &error {
        DriverError::SqlServerError { diagnostics } => diagnostics.errors.first().map(|first| first.number),
        _ => None,
    };
    let usual = from_driver(error);
    let blocked = |remedy: &str| Error::blocked(&usual.cause, remedy);
    match number {
        // A key that is given twice, or a column that is gone.
        Some(1505 | 2601 | 2627 | 207 | 1911 | 4924) => Error::stale(usual.cause),
        Some(547) if !usual.cause.contains(" CHECK ") => wakeline_sql::dangling(usual.cause),
        Some(3960) => Error::passing(usual.cause),
        Some(3952) => blocked(ALLOW_SNAPSHOTS),
        Some(1088 | 2760 | 3701 | 4902 | 15151) => blocked(SEE_SETUP),
        Some(1904 | 1944 | 1946) => blocked("Choose a shorter `key`, or mask its long column with \"hash\"."),
        Some(511 | 1701 | 1702) => blocked("Leave some columns out with `exclude_columns`."),
        Some(1101 | 1105 | 9002 | 40544) => {
            Error::passing(usual.cause).with_remedy("Give the destination's database or its log more room.")
        }
        _ if usual.remedy.as_deref() == Some(SEE_CHECK) => {
            blocked("Remove the cause in the destination; `wakeline check` may say more.")
        }
        _ => usual,
    }
}

#[cfg(test)]
mod tests {
    use mssql_tds::error::SqlErrorInfo;
    use wakeline_core::ErrorKind;

    use super::*;

    fn refusal(number: u32, message: &str) -> Error {
        let (message, server_name, proc_name, line_number) = (message.into(), None, None, None);
        let said = SqlErrorInfo { message, state: 0, class: 16, number, server_name, proc_name, line_number };
        explain(DriverError::from_sql_error(said))
    }

    #[test]
    fn a_foreign_key_is_waited_for_and_a_check_is_not() {
        let conflict = |kind| refusal(547, &format!("The statement conflicted with the {kind} constraint \"c\"."));
        for error in ["FOREIGN KEY", "REFERENCE"].map(conflict) {
            assert_eq!(error, wakeline_sql::dangling(&error.cause));
        }
        let lasting = conflict("CHECK");
        assert_eq!(lasting.kind, ErrorKind::Blocked);
        assert!(lasting.remedy.unwrap().contains("in the destination"));
    }
}
