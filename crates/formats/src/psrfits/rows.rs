//! Reading the SUBINT table's rows before a search: how many there are, and their times.

use std::io::{Read, Seek, SeekFrom};

use anyhow::{Context, Result, ensure};

use super::table::Table;
use super::times::Stamps;
use crate::fits::{BLOCK, Column};

/// The table in an open file of `size` bytes.
pub struct Rows<'a, F> {
    pub file: &'a mut F,
    pub size: u64,
    pub table: &'a Table,
}

impl<F: Read + Seek> Rows<'_, F> {
    fn read(&mut self, at: u64, out: &mut [u8]) -> Result<()> {
        self.file.seek(SeekFrom::Start(at))?;
        self.file.read_exact(out).context("the file is cut short")
    }

    /// The first `count` values of `column` in `row`.
    pub fn values(&mut self, column: Column, row: usize, count: usize) -> Result<Vec<f64>> {
        let start = self.table.row_start(row);
        column.read(count, |offset, out| self.read(start + offset, out))
    }

    /// The first value of `column` in `row`.
    pub fn value(&mut self, column: Column, row: usize) -> Result<f64> {
        Ok(self.values(column, row, 1)?[0])
    }

    /// Whether the header of another extension starts at byte `at`.
    fn is_extension(&mut self, at: u64) -> bool {
        let mut word = [0; 8];
        self.read(at, &mut word).is_ok() && word == *b"XTENSION"
    }

    /// The number of whole rows, of which NAXIS2 has `promised` some.
    ///
    /// A writer that was stopped leaves NAXIS2 too small. What follows is then told from padding
    /// and from other extensions by the column `freqs`, which is about the same in every row.
    pub fn count(
        &mut self,
        promised: usize,
        freqs: Column,
        warnings: &mut Vec<String>,
    ) -> Result<usize> {
        let table = self.table;
        let room = usize::try_from(self.size.saturating_sub(table.start) / table.row_bytes)?;
        let padded_end = |rows: usize| table.row_start(rows).next_multiple_of(BLOCK as u64);
        let mut rows = promised.min(room);
        if rows < room && !self.is_extension(padded_end(rows)) {
            let usual = self.value(freqs, 0)?;
            while rows < room && (self.value(freqs, rows)? / usual - 1.0).abs() < 0.01 {
                rows += 1;
            }
            let spare = self.size.saturating_sub(padded_end(rows));
            if spare >= table.row_bytes && !self.is_extension(padded_end(rows)) {
                warnings.push(format!(
                    "{spare} bytes follow row {rows}, but are neither rows nor an extension, and are left out"
                ));
            }
        }
        ensure!(
            rows > 0,
            "the SUBINT table has no whole row: the file is empty or cut short"
        );
        if rows < promised {
            warnings.push(format!(
                "the file is cut short: searching the {rows} whole rows of its {promised}"
            ));
        } else if rows > promised {
            warnings.push(format!(
                "NAXIS2 says {promised} rows, but the file holds {rows}, as when its writer was stopped; searching all of them"
            ));
        }
        Ok(rows)
    }

    /// The values of `column` in the first `rows` rows. There are none if the column is absent.
    pub fn column(&mut self, column: Option<Column>, rows: usize) -> Result<Vec<f64>> {
        let Some(column) = column else {
            return Ok(Vec::new());
        };
        (0..rows).map(|row| self.value(column, row)).collect()
    }

    /// The times of `rows` rows of `row_seconds` each, from OFFS_SUB or else from the rows' numbers
    /// in INDEXVAL. Returns `None` if the writer set neither.
    pub fn stamps(
        &mut self,
        rows: usize,
        row_seconds: f64,
        [offs_sub, indexval, tsubint]: [Option<Column>; 3],
    ) -> Result<Option<Stamps>> {
        let mut centres = self.column(offs_sub, rows)?;
        if centres.iter().all(|&centre| centre == 0.0) {
            let numbers = self.column(indexval, rows)?;
            let is_count = numbers.is_sorted_by(|a, b| a < b)
                && numbers
                    .iter()
                    .all(|number| (number - number.round()).abs() < 1e-6)
                && numbers.last().is_some_and(|&last| last > 0.0);
            if !is_count {
                return Ok(None);
            }
            centres = (numbers.iter().map(|number| (number - 0.5) * row_seconds)).collect();
        }
        let first = centres[0];
        ensure!(
            first.is_finite(),
            "OFFS_SUB is not a number in the first row"
        );
        // Some writers give every row the time of the first.
        let is_stuck = centres.iter().all(|&centre| centre == first);
        let stamp = |(row, &centre): (usize, &f64)| {
            (row == 0 || (!is_stuck && centre != 0.0 && centre.is_finite())).then_some(centre)
        };
        let last_length = tsubint.map(|column| self.value(column, rows - 1));
        Ok(Some(Stamps {
            centres: centres.iter().enumerate().map(stamp).collect(),
            last_length: last_length.transpose()?.filter(|&seconds| seconds > 0.0),
        }))
    }

    /// The number of spectra, of `bytes` bytes each, that hold nothing but zeros at the end of `row`.
    pub fn trailing_zeros(&mut self, row: usize, bytes: usize) -> Result<usize> {
        let table = self.table;
        let start = table.row_start(row) + table.data_offset;
        let mut end = table.row_spectra * bytes;
        let mut buffer = vec![0; 1 << 16];
        while end > 0 {
            let piece = &mut buffer[..end.min(1 << 16)];
            end -= piece.len();
            self.read(start + end as u64, piece)?;
            if let Some(last) = piece.iter().rposition(|&byte| byte != 0) {
                return Ok(table.row_spectra - 1 - (end + last) / bytes);
            }
        }
        Ok(table.row_spectra)
    }
}
