//! Our columns as Iceberg's.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use arrow_schema::{DataType, Field};
use iceberg::spec::{ListType, NestedField, NestedFieldRef, PrimitiveType, Schema, Type};
use wakeline_core::{Column, ColumnType, Error, OutputSchema, Result};

use crate::data::Layout;
use crate::errors::invalid;

fn primitive(kind: &ColumnType) -> PrimitiveType {
    match kind {
        ColumnType::Boolean => PrimitiveType::Boolean,
        ColumnType::Int32 => PrimitiveType::Int,
        ColumnType::Int64 => PrimitiveType::Long,
        ColumnType::Float32 => PrimitiveType::Float,
        ColumnType::Float64 => PrimitiveType::Double,
        &ColumnType::Decimal { precision, scale } => {
            PrimitiveType::Decimal { precision: precision.into(), scale: scale.into() }
        }
        ColumnType::Date => PrimitiveType::Date,
        ColumnType::Time => PrimitiveType::Time,
        ColumnType::Timestamp => PrimitiveType::Timestamp,
        ColumnType::TimestampTz => PrimitiveType::Timestamptz,
        ColumnType::Binary => PrimitiveType::Binary,
        ColumnType::Text => PrimitiveType::String,
        ColumnType::List(element) => primitive(element),
    }
}

/// A field's type, or its elements' if it is a list, and which of the two.
fn shape(field: &NestedField) -> Option<(&PrimitiveType, bool)> {
    match &*field.field_type {
        Type::List(list) => Some((list.element_field.field_type.as_primitive_type()?, true)),
        other => Some((other.as_primitive_type()?, false)),
    }
}

fn is_list(column: &Column) -> bool {
    matches!(column.kind, ColumnType::List(_))
}

fn has_type_of(field: &NestedField, column: &Column) -> bool {
    shape(field) == Some((&primitive(&column.kind), is_list(column)))
}

/// Whether files written for `field` can be read as `column`.
fn can_become(field: &NestedField, column: &Column) -> bool {
    use PrimitiveType::{Decimal, Double, Float, Int, Long};
    let widens = |old: &PrimitiveType| match (old, &primitive(&column.kind)) {
        (Int, Long) | (Float, Double) => true,
        (Decimal { precision, scale }, Decimal { precision: wider, scale: same }) => {
            wider >= precision && same == scale
        }
        (old, new) => old == new,
    };
    shape(field).is_some_and(|(old, was_list)| was_list == is_list(column) && widens(old))
}

/// The field for a column, with the ids of `old`, or else with new ones after `last_id`.
fn field(column: &Column, required: bool, old: Option<&NestedField>, last_id: &mut i32) -> NestedFieldRef {
    let mut next_id = || {
        *last_id += 1;
        *last_id
    };
    let mut kind = Type::Primitive(primitive(&column.kind));
    if is_list(column) {
        let id = match old.map(|old| &*old.field_type) {
            Some(Type::List(list)) => list.element_field.id,
            _ => next_id(),
        };
        kind = Type::List(ListType::new(NestedField::list_element(id, kind, false).into()));
    }
    NestedField::new(old.map_or_else(next_id, |old| old.id), &column.name, kind, required).into()
}

fn in_key(output: &OutputSchema, column: usize) -> bool {
    output.is_key && output.identity.contains(&column)
}

fn assemble(output: &OutputSchema, fields: Vec<NestedFieldRef>) -> Result<Schema> {
    let identity: Option<Vec<_>> = output.identity.iter().map(|&index| fields.get(index)).collect();
    let identity = identity.ok_or_else(|| Error::internal("an identity names no column"))?;
    // Iceberg allows neither optional fields, floats nor lists among identifier fields.
    let can_identify = |field: &&NestedFieldRef| {
        let kind = field.field_type.as_primitive_type();
        field.required && !matches!(kind, None | Some(PrimitiveType::Float | PrimitiveType::Double))
    };
    let identifies = identity.iter().all(can_identify);
    let identifiers: Vec<i32> = identity.iter().filter(|_| identifies).map(|field| field.id).collect();
    Schema::builder().with_fields(fields).with_identifier_field_ids(identifiers).build().map_err(invalid)
}

/// The schema of an empty table. A column keeps its field id from `previous` if that field could evolve
/// into it; others get ids after `last_id`.
pub(crate) fn convert(output: &OutputSchema, previous: Option<&Schema>, mut last_id: i32) -> Result<Schema> {
    let fields = output.columns.iter().enumerate().map(|(index, column)| {
        let required = in_key(output, index);
        let mut old = previous.into_iter().flat_map(|schema| schema.as_struct().fields());
        // Older readers fail on a table that was once partitioned by a field that it no longer has.
        let partitions = output.arrangement.partition_by.iter().any(|(place, _)| *place == index);
        let fits = |old: &NestedField| can_become(old, column) && (old.required || !required || partitions);
        field(column, required, old.find(|old| old.name == column.name && fits(old)).map(|old| &**old), &mut last_id)
    });
    assemble(output, fields.collect())
}

/// The schema under which the files of `present` read as `output`, if Iceberg has one.
pub(crate) fn evolve(
    present: &Schema,
    output: &OutputSchema,
    from: &[Option<usize>],
    mut last_id: i32,
) -> Result<Option<Schema>> {
    let present = present.as_struct().fields();
    if from.len() != output.columns.len() || from.iter().flatten().any(|&old| old >= present.len()) {
        return Err(Error::internal("a change of columns does not fit the table"));
    }
    let (mut fields, mut continued) = (Vec::new(), HashSet::new());
    for (index, (column, old)) in output.columns.iter().zip(from).enumerate() {
        let old = old.map(|old| &*present[old]);
        if old.is_some_and(|old| !can_become(old, column) || !continued.insert(old.id)) {
            return Ok(None);
        }
        let required = in_key(output, index) && old.is_some_and(|old| old.required);
        fields.push(field(column, required, old, &mut last_id));
    }
    assemble(output, fields).map(Some)
}

/// Whether the schema has just these columns, by name and type.
pub(crate) fn describes(schema: &Schema, output: &OutputSchema) -> bool {
    let fields = schema.as_struct().fields();
    fields.len() == output.columns.len()
        && fields
            .iter()
            .zip(&output.columns)
            .all(|(field, column)| field.name == column.name && has_type_of(field, column))
        && output.identity.iter().all(|&index| index < fields.len())
}

/// The first two columns whose names are one once they are `spelled`.
pub(crate) fn namesakes(output: &OutputSchema, spelled: impl Fn(&str) -> String) -> Option<(&str, &str)> {
    let (mut names, mut seen) = (output.columns.iter().map(|column| column.name.as_str()), HashMap::new());
    names.find_map(|name| Some((seen.insert(spelled(name), name)?, name)))
}

/// Whether two schemas differ in no more than their ids.
pub(crate) fn is_same(one: &Schema, other: &Schema) -> bool {
    let identifiers = |schema: &Schema| schema.identifier_field_ids().collect::<BTreeSet<_>>();
    one.as_struct() == other.as_struct() && identifiers(one) == identifiers(other)
}

/// Whether two schemas differ in no more than comments and constraints.
pub(crate) fn same_columns(one: &Schema, other: &Schema) -> bool {
    let (one, other) = (one.as_struct().fields(), other.as_struct().fields());
    one.len() == other.len()
        && one
            .iter()
            .zip(other)
            .all(|(one, other)| (one.id, &one.name, shape(one)) == (other.id, &other.name, shape(other)))
}

pub(crate) fn layout(schema: &Schema) -> Result<Layout> {
    /// The crate's choice for binary is the large Arrow type; ours is the ordinary one.
    fn retype(field: &Field, keep_ids: bool) -> Field {
        let kind = match field.data_type() {
            DataType::LargeBinary => DataType::Binary,
            DataType::List(element) => DataType::List(retype(element, keep_ids).into()),
            other => other.clone(),
        };
        if keep_ids { field.clone().with_data_type(kind) } else { Field::new(field.name(), kind, true) }
    }
    let arrow = iceberg::arrow::schema_to_arrow_schema(schema).map_err(invalid)?;
    let retyped = |keep_ids| {
        Arc::new(arrow_schema::Schema::new(
            arrow.fields().iter().map(|field| retype(field, keep_ids)).collect::<Vec<_>>(),
        ))
    };
    let field_ids = schema.as_struct().fields().iter().map(|field| field.id).collect();
    Ok(Layout { plain: retyped(false), stored: retyped(true), field_ids })
}
