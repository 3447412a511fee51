//! Makes a table that Openflow filled one of ours, with every row and column that it has.

use wakeline_core::{Checkpoint, Column, ColumnType, Conventions, Error, Extra, Publish, Result, TableWriter};

use super::Writer;
use crate::account::Found;
use crate::state::{Site, Step};
use crate::values::{Field, Form};

pub(super) fn is_openflows(found: &[Found]) -> bool {
    let has = |extra: Extra| found.iter().any(|column| column.name == extra.column(Conventions::Openflow).name);
    [Extra::InsertedAt, Extra::SyncedAt, Extra::Deleted].into_iter().all(has)
}

impl Found {
    fn as_column(&self, id: i64) -> Option<Column> {
        let [precision, scale] = ["precision", "scale"].map(|key| self.kind[key].as_u64().unwrap_or(0) as u8);
        let name = self.kind["type"].as_str()?;
        let kind = match name {
            "BOOLEAN" => ColumnType::Boolean,
            "FIXED" => ColumnType::Decimal { precision, scale },
            "REAL" => ColumnType::Float64,
            "DATE" => ColumnType::Date,
            "TIME" => ColumnType::Time,
            "TIMESTAMP_NTZ" => ColumnType::Timestamp,
            "TIMESTAMP_LTZ" | "TIMESTAMP_TZ" => ColumnType::TimestampTz,
            "BINARY" => ColumnType::Binary,
            "TEXT" | "VARIANT" => ColumnType::Text,
            _ => return None,
        };
        let mut column = Column::new(id, &self.name, kind);
        column.variety.is_json = name == "VARIANT";
        Some(column)
    }

    /// Whether it keeps every value of this field as it is.
    fn holds(&self, field: &Field) -> bool {
        let wanted = match field.carrier() {
            ColumnType::Int32 => ColumnType::Decimal { precision: 10, scale: 0 },
            ColumnType::Int64 => ColumnType::Decimal { precision: 19, scale: 0 },
            kind => kind,
        };
        let is_time = matches!(wanted, ColumnType::Time | ColumnType::Timestamp | ColumnType::TimestampTz);
        let rounds = is_time && field.column.id >= 0 && self.kind["scale"].as_u64().is_some_and(|places| places < 6);
        let fits = |own: Column| wanted.widens_to(&own.kind) && own.variety.is_json == field.column.variety.is_json;
        let is_short =
            self.kind["length"].as_u64().is_some_and(|most| most < field.column.variety.most_bytes(&wanted) as u64);
        !rounds && !is_short && self.as_column(0).is_some_and(fits)
    }
}

impl Writer {
    pub fn take_over(mut self, checkpoint: &Checkpoint) -> Result<bool> {
        let Some(found) = self.stored.foreign.take() else { return Ok(false) };
        let (case, place) = (self.stored.line.options().case, &self.stored.place);
        let refuse =
            |cause: String, remedy: &str| Error::blocked(format!("{place} cannot be taken over, as {cause}"), remedy);
        let wanted = Form::new(&checkpoint.output(), case)?;
        let mut checkpoint = checkpoint.clone();
        for (column, number) in found.iter().zip(0..) {
            let (name, kind) = (&column.name, column.kind["type"].as_str().unwrap_or_default());
            match wanted.fields.iter().find(|field| field.name == *name) {
                Some(field) if column.holds(field) => {}
                Some(field) => {
                    let cause = format!("its column {name} is a {kind} that cannot hold every {}", field.type_sql());
                    return Err(refuse(
                        cause,
                        "Make them agree under `types`, or drop the table so that it is copied.",
                    ));
                }
                None => {
                    let retired = column.as_column(i64::MAX / 2 + number).filter(|_| case.apply(name) == *name);
                    let remedy = "Drop that column. If only its case differs, set `case = \"preserve\"`.";
                    let retired =
                        retired.ok_or_else(|| refuse(format!("its {kind} column {name} could not be kept"), remedy))?;
                    checkpoint.layout.schema.columns.push(Column { retired: true, ..retired });
                }
            }
        }
        let form = Form::new(&checkpoint.output(), case)?;
        let is_missing = |field: &&Field| found.iter().all(|column| column.name != field.name);
        if let Some(field) = form.key().into_iter().find(is_missing) {
            return Err(refuse(format!("it lacks key column {}", field.name), "Drop the table so that it is copied."));
        }
        self.work.steps = form.fields.iter().filter(is_missing).cloned().map(Step::Add).collect();
        (self.work.made, self.work.served) = (Site { shadow: None, form: form.clone() }, Some(form.clone()));
        (self.work.form, self.work.owns) = (form, true);
        self.commit(&checkpoint, Publish::Table)?;
        self.take_steps().map(|()| true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_type_holds_its_own_values_or_is_refused() {
        let samples = [
            r#"{"type":"FIXED","precision":38,"scale":2}"#,
            r#"{"type":"TIMESTAMP_NTZ","precision":0,"scale":9}"#,
            r#"{"type":"TEXT","length":16777216}"#,
        ];
        wakeline_fuzz::Fuzz::of(samples).text(|json| {
            let found = Found { name: "C".into(), kind: json.parse().unwrap_or_default(), comment: String::new() };
            found.as_column(1).is_some_and(|column| found.holds(&Field { number: 0, name: "C".into(), column }))
        });
    }
}
