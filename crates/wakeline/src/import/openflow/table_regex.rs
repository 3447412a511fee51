//! Openflow matches `database.schema.table`, and Wakeline `schema.table` within a pipeline's database.

use std::sync::LazyLock;

use regex::Regex;

pub(super) enum Databases {
    Named(Vec<String>),
    Any,
}

/// The alternatives that no group or class encloses.
pub(super) fn branches(regex: &str) -> Vec<&str> {
    let (mut groups, mut classes, mut is_escaped) = (0, 0, false);
    let is_divide = |c: char| {
        if std::mem::take(&mut is_escaped) {
            return false;
        }
        match c {
            '\\' => is_escaped = true,
            '[' => classes += 1,
            ']' if classes > 0 => classes -= 1,
            '(' if classes == 0 => groups += 1,
            ')' if classes == 0 => groups -= 1,
            _ => {}
        }
        c == '|' && groups == 0 && classes == 0
    };
    regex.split(is_divide).collect()
}

/// Whether what follows a leading wildcard may be part of a database's name, as in `.*_eu\.dbo\.orders`.
pub(super) fn may_end_in_database(branch: &str) -> bool {
    let rest = branch.trim_start_matches('^').strip_prefix(".*");
    rest.is_some_and(|rest| !rest.starts_with(r"\.") && rest.contains('.'))
}

/// The databases that a branch is for, and what it asks of `schema.table`.
pub(super) fn without_database(branch: &str) -> Option<(Databases, String)> {
    static NAMED: LazyLock<Regex> = LazyLock::new(|| {
        let name = r"(?:[\w -]|\\[-$# ])+";
        Regex::new(&format!(r"(?s)^(?:({name})|\((?:\?:)?({name}(?:\|{name})*)\))(?:\\\.|\[\.\]|\.)([^*+?{{].*)$"))
            .unwrap()
    });
    let branch = branch.strip_prefix('^').unwrap_or(branch);
    if let Some(rest) = branch.strip_prefix(r".*\.").filter(|rest| !rest.starts_with(['*', '+', '?', '{'])) {
        // The wildcard may cover the schema too.
        Some((Databases::Any, format!(r"(?:.*\.)?{rest}")))
    } else if branch.starts_with(".*") {
        Some((Databases::Any, branch.into()))
    } else {
        let found = NAMED.captures(branch)?;
        let names = found.get(1).or(found.get(2))?.as_str().split('|').map(|name| name.replace('\\', ""));
        Some((Databases::Named(names.collect()), found[3].into()))
    }
}
