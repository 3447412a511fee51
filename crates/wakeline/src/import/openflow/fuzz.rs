use wakeline_core::NameRegex;
use wakeline_fuzz::Fuzz;

use super::table_regex::{Databases, branches, without_database};
use super::tables::paths;

#[test]
fn table_names_survive_being_quoted() {
    Fuzz::of(["shop.dbo.orders,\r\n \"my.schema\".\"a \"\"b\"\", c\", é.t"]).text(|text| {
        let Some(found) = paths(text) else { return false };
        let quoted = |part: &String| format!("\"{}\"", part.replace('"', "\"\""));
        let names = found.iter().map(|path| Vec::from_iter(path.iter().map(quoted)).join("."));
        assert_eq!(paths(&Vec::from_iter(names).join(",")), Some(found));
        true
    });
}

#[test]
fn a_regex_gains_no_table_by_losing_its_database() {
    let samples = [r"shop\.dbo\.(x|y)_[0-9|]|(?:hr|crm)[.]audit\..*", r".*\.dbo\.a.*|.*_1|(hr|shop)\.dbo\.a?"];
    Fuzz::of(samples).sparingly().text(|text| {
        assert_eq!(branches(text).join("|"), text);
        if NameRegex::new(text).is_err() {
            return false;
        }
        let mut chosen = Vec::new();
        for (databases, rest) in branches(text).into_iter().filter_map(without_database) {
            let databases = if let Databases::Named(names) = databases { names } else { vec!["shop".into()] };
            let rest = NameRegex::new(&rest).unwrap();
            for table in ["dbo.a", "dbo.x_1", "dbo.y_|", "audit.a", "x.y"].into_iter().filter(|it| rest.matches(it)) {
                chosen.extend(databases.iter().map(|database| format!("{database}.{table}")));
            }
        }
        // Only now, as two at once could take more memory than a test may.
        let whole = NameRegex::new(text).unwrap();
        assert!(chosen.iter().all(|name| whole.matches(name)), "{chosen:?}");
        true
    });
}
