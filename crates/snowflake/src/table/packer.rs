//! Gathers entries into compressed requests for a channel.

use arrow_array::{ArrayRef, BooleanArray};
use wakeline_core::{Error, Result};

use crate::state::Mark;
use crate::values::{Field, Lines};
use crate::wire::LARGEST_APPEND;

#[derive(Default)]
pub struct Packer {
    lines: Vec<u8>,
    body: Vec<u8>,
    last: Mark,
}

/// Takes a request's body, and the mark of its last entry.
type Outlet<'a> = &'a mut dyn FnMut(&[u8], Mark) -> Result<()>;

impl Packer {
    /// Returns which rows it could not take.
    pub fn pack(
        &mut self,
        fields: &[Field],
        columns: &[ArrayRef],
        first: Mark,
        outlet: Outlet,
    ) -> Result<BooleanArray> {
        let (lines, mut left) = (Lines::new(fields, columns), Vec::new());
        for row in 0..columns.first().map_or(0, |column| column.len()) {
            let start = self.lines.len();
            let fits = lines.write(row, &mut self.lines) && self.lines.len() - start <= LARGEST_APPEND;
            left.push(!fits);
            if !fits {
                self.lines.truncate(start);
                continue;
            }
            if self.lines.len() > LARGEST_APPEND {
                self.send(start, outlet)?;
            }
            self.last = Mark { count: first.count + row as u64, ..first };
        }
        Ok(left.into())
    }

    /// Also frees its buffers.
    pub fn flush(&mut self, outlet: Outlet) -> Result<()> {
        let mut all = std::mem::take(self);
        if all.lines.is_empty() { Ok(()) } else { all.send(all.lines.len(), outlet) }
    }

    fn send(&mut self, bytes: usize, outlet: Outlet) -> Result<()> {
        self.body.clear();
        self.body.reserve(zstd::zstd_safe::compress_bound(bytes));
        let mut compressor = zstd::bulk::Compressor::new(1).map_err(Error::internal)?;
        compressor.compress_to_buffer(&self.lines[..bytes], &mut self.body).map_err(Error::internal)?;
        self.lines.drain(..bytes);
        outlet(&self.body, self.last)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::StringArray;
    use wakeline_core::{Column, ColumnType};

    use super::*;

    #[test]
    fn requests_hold_whole_lines_within_the_limit_and_name_their_last() {
        let mut random = fastrand::Rng::with_seed(3);
        let sizes: Vec<usize> = (0..40).map(|_| [5, 70_000, 1_500_000, LARGEST_APPEND][random.usize(..4)]).collect();
        let texts: ArrayRef = Arc::new(StringArray::from_iter_values(sizes.iter().map(|&size| "x".repeat(size))));
        let fields = [Field { number: 0, name: "T".into(), column: Column::new(1, "t", ColumnType::Text) }];
        let (mut packer, mut sent) = (Packer::default(), Vec::new());
        let mut outlet = |body: &[u8], last: Mark| {
            let lines = String::from_utf8(zstd::decode_all(body).unwrap()).unwrap();
            assert!(lines.len() <= LARGEST_APPEND && lines.ends_with('\n'));
            sent.extend(lines.lines().map(|line| line.len() - r#"{"T":""}"#.len()));
            assert_eq!(sent.len(), sizes[..=last.count as usize].iter().filter(|size| **size < LARGEST_APPEND).count());
            Ok(())
        };
        let left = packer.pack(&fields, &[texts], Mark::default(), &mut outlet).unwrap();
        packer.flush(&mut outlet).unwrap();
        assert_eq!(left, BooleanArray::from(Vec::from_iter(sizes.iter().map(|size| *size == LARGEST_APPEND))));
        assert_eq!(sent, Vec::from_iter(sizes.into_iter().filter(|size| *size < LARGEST_APPEND)));
    }
}
