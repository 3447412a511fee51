//! What can be wrong with a stored table, in any format and any catalog.

use wakeline_core::Error;

pub(crate) fn gone() -> Error {
    Error::stale("the destination table is gone")
}

pub(crate) fn overtaken() -> Error {
    Error::passing("another program changed the table's metadata at the same moment")
}

/// Another program left the table in a state that only a new copy mends.
pub(crate) fn unreadable(deed: impl std::fmt::Display) -> Error {
    Error::stale(format!("another program {deed}")).with_remedy("Run `wakeline resync` for the table.")
}

/// For metadata that breaks its format's rules.
pub(crate) fn invalid(error: impl std::fmt::Display) -> Error {
    let remedy = "Restore the table's metadata, or drop the table so that it is copied again.";
    Error::blocked(format!("invalid table metadata: {error}"), remedy)
}

pub(crate) fn robbed() -> Error {
    unreadable("removed files of the copy that was under way")
}

pub(crate) fn robbed_if_missing(error: Error) -> Error {
    if crate::storage::is_missing(&error) { robbed() } else { error }
}
