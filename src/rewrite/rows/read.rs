//! Reads data files as rows of the table's current schema.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, new_null_array};
use arrow::datatypes::{DataType, Int64Type};
use futures::StreamExt;
use iceberg::spec::{Literal, NestedField, PrimitiveLiteral};
use parquet::arrow::FieldLevels;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use rayon::prelude::*;
use tokio_util::task::AbortOnDropHandle;

use super::source::{Column, Source};
use super::{Batch, LAST_UPDATED, ROW_ID, Rows, matching};
use crate::error::{Error, Kind, Result};
use crate::footer::{Footer, contained, corrupt};
use crate::model::{IncompatibleValues, Object};
use crate::rewrite::convert::Converter;
use crate::rewrite::layout;
use crate::rewrite::values::array_of;
use crate::rewrite::weight::decoded_bytes;
use crate::schema::{Origin, Quirks, Step, Value, leaf_ranges};

const BATCH_ROWS: u64 = 8192;
/// Files that are fetched ahead of the one being decoded.
const AHEAD: usize = 4;

#[derive(Clone, Debug)]
pub struct TableFile {
    pub object: Object,
    pub rows: u64,
    pub is_avro: bool,
    /// The values of the file's identity partition fields, by the id of their column.
    pub identities: Vec<(i32, Option<Value>)>,
    /// The id of its first row and its sequence number, where the table keeps row lineage.
    pub lineage: Option<(i64, i64)>,
}

impl TableFile {
    /// The value of a field that the file does not have.
    pub(super) fn constant(&self, field: &NestedField) -> Option<Value> {
        match self.identities.iter().find(|(id, _)| *id == field.id) {
            Some((_, value)) => value.clone(),
            None => field.initial_default.as_ref().and_then(value_of),
        }
    }
}

/// Where one of the table's top-level columns comes from.
enum Supply {
    Stored { step: Step, leaves: Range<usize>, levels: FieldLevels },
    Constant(Option<Value>),
}

impl Rows {
    /// Hands `take` every row of `files`: those of the Avro files, and then those of the Parquet files, in order.
    pub fn read(self: &Arc<Self>, files: &[TableFile], mut take: impl FnMut(Batch) -> Result<()>) -> Result<()> {
        files.iter().filter(|file| file.is_avro).try_for_each(|file| self.read_avro(file, &mut take))?;
        let files = &files.iter().filter(|file| !file.is_avro).cloned().collect::<Vec<_>>();
        let fetch =
            |file: &TableFile| AbortOnDropHandle::new(self.runtime.spawn(self.clone().fetch(file.object.clone())));
        let mut fetched = futures::stream::iter(files).map(fetch).buffered(AHEAD).enumerate();
        while let Some((position, outcome)) = self.runtime.block_on(fetched.next()) {
            let (file, (footer, source)) = (&files[position], outcome??);
            let blame = |error: Error| error.about(&file.object.uri);
            if footer.rows != file.rows {
                return Err(blame(corrupt(format!("it does not have the {} rows that its manifest gives", file.rows))));
            }
            let (supplies, source, mut first_row) = (self.supplies(file, &footer).map_err(blame)?, Arc::new(source), 0);
            for group in
                (0..footer.metadata.num_row_groups()).filter(|&group| footer.metadata.row_group(group).num_rows() > 0)
            {
                let mut decoder = Decoder::open(self, &supplies, &footer, &source, group).map_err(blame)?;
                while let Some(mut batch) = decoder.next().map_err(blame)? {
                    self.fill_lineage(&mut batch, file, first_row);
                    first_row += batch[0].len() as i64;
                    take(batch)?;
                }
            }
        }
        Ok(())
    }

    fn supplies(&self, file: &TableFile, footer: &Footer) -> Result<Vec<Supply>> {
        let schema = &self.target.schema;
        let (fields, found) = matching::renamed(footer, schema, self.mapping.as_ref())?;
        let columns = schema.as_struct().fields();
        let constant = |field: &NestedField| file.constant(field);
        let top_level = columns
            .iter()
            .filter(|column| column.field_type.is_primitive())
            .map(|column| column.id)
            .collect::<HashSet<_>>();
        let mut absent = schema
            .field_id_to_fields()
            .values()
            .filter(|field| !found.contains(&field.id) && !top_level.contains(&field.id));
        if let Some(nested) = absent.find(|field| field.initial_default.is_some() || constant(field).is_some()) {
            let cause = format!("it lacks the nested field {}, whose value hiberg cannot fill in", nested.name);
            return Err(Error::new(Kind::Unsupported, cause).hint("Rewrite it with the engine that added the field."));
        }
        // Iceberg's readers take dates as they are stored, whichever calendar the footer names.
        let fit = self.target.fit(&fields, &Quirks::default());
        let is_filled = |path: &String| {
            schema.field_by_name(path).is_some_and(|field| !found.contains(&field.id) && constant(field).is_some())
        };
        if let Some(blocker) =
            fit.findings.iter().find(|finding| finding.blocks() && !finding.column.as_ref().is_some_and(is_filled))
        {
            let cause =
                format!("its column {} does not fit the table's schema", blocker.column.as_deref().unwrap_or_default());
            return Err(Error::new(Kind::BadValue, cause).hint("Rewrite it with the engine that added it."));
        }
        let leaves = leaf_ranges(&fields, 0);
        let supply = |(origin, column): (Origin, &Arc<NestedField>)| {
            let Origin::Column(position, step) = origin else { return Ok(Supply::Constant(constant(column))) };
            let leaves = leaves[position].clone();
            let levels = layout::levels(&fields[position], &footer.schema.physical[leaves.clone()])?;
            Ok(Supply::Stored { step, leaves, levels })
        };
        fit.recipe.into_iter().zip(columns).map(supply).collect()
    }

    /// A row that does not carry its id and its sequence number inherits them from its file.
    pub(super) fn fill_lineage(&self, batch: &mut Batch, file: &TableFile, first_row: i64) {
        let Some((first_row_id, sequence_number)) = file.lineage else { return };
        for (values, field) in batch.iter_mut().zip(self.target.schema.as_struct().fields()) {
            let (first, step) = match field.id {
                ROW_ID => (first_row_id + first_row, 1),
                LAST_UPDATED => (sequence_number, 0),
                _ => continue,
            };
            let stored = values.as_primitive::<Int64Type>().iter().zip(0..);
            *values =
                Arc::new(Int64Array::from_iter_values(stored.map(|(value, row)| value.unwrap_or(first + step * row))));
        }
    }
}

fn value_of(literal: &Literal) -> Option<Value> {
    Some(match literal.as_primitive_literal()? {
        PrimitiveLiteral::Boolean(value) => Value::Boolean(value),
        PrimitiveLiteral::Int(value) => Value::Int(value),
        PrimitiveLiteral::Long(value) => Value::Long(value),
        PrimitiveLiteral::Float(value) => Value::Float(value.0),
        PrimitiveLiteral::Double(value) => Value::Double(value.0),
        PrimitiveLiteral::String(text) => Value::Bytes(text.into_bytes()),
        PrimitiveLiteral::Binary(bytes) => Value::Bytes(bytes),
        PrimitiveLiteral::Int128(unscaled) => Value::Decimal(unscaled),
        PrimitiveLiteral::UInt128(uuid) => Value::Bytes(uuid.to_be_bytes().into()),
        PrimitiveLiteral::AboveMax | PrimitiveLiteral::BelowMin => return None,
    })
}

/// One row group, all its columns in step.
struct Decoder<'a> {
    rows: &'a Rows,
    columns: Vec<(&'a Supply, Option<ParquetRecordBatchReader>)>,
    batch_rows: usize,
    left: usize,
}

impl<'a> Decoder<'a> {
    fn open(
        rows: &'a Rows,
        supplies: &'a [Supply],
        footer: &Footer,
        source: &Arc<Source>,
        group: usize,
    ) -> Result<Self> {
        let metadata = footer.metadata.row_group(group);
        let (bytes, count) = (decoded_bytes(metadata.columns()), metadata.num_rows() as u64);
        let batch_rows = (rows.batch_bytes() * count / bytes).clamp(1, BATCH_ROWS.min(count)) as usize;
        let open = |supply: &'a Supply| {
            let Supply::Stored { leaves, levels, .. } = supply else { return Ok((supply, None)) };
            let column = Column { footer, source, group, first_leaf: leaves.start };
            let reader = ParquetRecordBatchReader::try_new_with_row_groups(levels, &column, batch_rows, None);
            Ok((supply, Some(reader.map_err(corrupt)?)))
        };
        let columns = contained(|| supplies.iter().map(open).collect())?;
        Ok(Self { rows, columns, batch_rows, left: count as usize })
    }

    fn next(&mut self) -> Result<Option<Batch>> {
        let (count, schema) = (self.left.min(self.batch_rows), &self.rows.target.schema);
        if count == 0 {
            return Ok(None);
        }
        self.left -= count;
        let decode = |supply: &Supply,
                      reader: &mut Option<ParquetRecordBatchReader>,
                      field: &NestedField,
                      of: &DataType|
         -> Result<ArrayRef> {
            match (supply, field.field_type.as_primitive_type()) {
                (Supply::Constant(Some(value)), Some(of)) => array_of(std::iter::repeat_n(Some(value), count), of),
                (Supply::Constant(_), _) => Ok(new_null_array(of, count)),
                (Supply::Stored { step, .. }, _) => {
                    let stored = reader.as_mut().and_then(Iterator::next).transpose().map_err(corrupt)?;
                    let short = || corrupt(format!("column {} does not hold the rows of its row group", field.name));
                    let stored = stored.filter(|stored| stored.num_rows() == count).ok_or_else(short)?;
                    Converter::new(schema, IncompatibleValues::Fail).convert(step, stored.column(0), None, field, of)
                }
            }
        };
        let columns = self.columns.par_iter_mut().zip(schema.as_struct().fields()).zip(&self.rows.types);
        let columns = columns.map(|(((supply, reader), field), of)| contained(|| decode(supply, reader, field, of)));
        self.rows.threads.install(|| columns.collect::<Result<_>>()).map(Some)
    }
}
