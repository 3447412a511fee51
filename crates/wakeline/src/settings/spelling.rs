//! For what writes settings: how to spell a text or a name so that it is read back as that and no more.

/// What the settings must have for it to be read as this text.
pub fn unexpanded(text: &str) -> String {
    text.replace("${", "$${")
}

/// Whether, as a pattern, the name would mean that table alone.
pub fn is_literal(table: &str) -> bool {
    !table.contains(['*', '?']) && table.matches('.').count() == 1
}

/// A regular expression for those that no pattern can name.
pub fn odd_names(tables: &[String]) -> Option<String> {
    let odd: Vec<String> = tables.iter().filter(|table| !is_literal(table)).map(|table| regex::escape(table)).collect();
    (!odd.is_empty()).then(|| odd.join("|"))
}

/// A pattern for it, in which `?` stands for each character that would mean more.
pub fn nearest_pattern(table: &str) -> String {
    let (schema, name) = table.split_once('.').unwrap_or(("*", table));
    format!("{}.{}", schema.replace('*', "?"), name.replace(['*', '.'], "?"))
}

/// A name like `wanted` that is not taken.
pub fn free_name(wanted: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut names = std::iter::once(wanted.to_owned()).chain((2..).map(|number| format!("{wanted}_{number}")));
    names.find(|name| !is_taken(name)).unwrap_or_default()
}
