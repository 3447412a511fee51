//! Names and text inside T-SQL.

use wakeline_core::TableName;

pub(crate) fn name(text: &str) -> String {
    format!("[{}]", text.replace(']', "]]"))
}

pub(crate) fn table(table: &TableName) -> String {
    format!("{}.{}", name(&table.schema), name(&table.name))
}

pub(crate) fn column(alias: &str, column: &str) -> String {
    format!("{alias}.{}", name(column))
}

pub(crate) fn text(text: &str) -> String {
    let quoted = text.replace('\'', "''");
    // T-SQL drops a backslash that ends a line, even in a string, and the line's end with it.
    format!("N'{}'", quoted.replace("\\\n", "\\' + N'\n").replace("\\\r", "\\' + N'\r"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        assert_eq!(table(&TableName::new("a]; --", "b.[c")), "[a]]; --].[b.[c]");
        assert_eq!(text("it's\\\nover"), "N'it''s\\' + N'\nover'");
    }
}
