//! The layout of the SUBINT table, and the scales and weights of its rows.

use anyhow::Result;

use crate::fits::Column;

/// Where the parts of the SUBINT table lie. Each row holds a block of consecutive spectra.
#[derive(Clone, Debug)]
pub struct Table {
    /// The offset of the first row in the file.
    pub start: u64,
    /// The size of a row in bytes.
    pub row_bytes: u64,
    /// The number of spectra in a row (NSBLK).
    pub row_spectra: usize,
    /// The offset of the spectra within a row.
    pub data_offset: u64,
    /// The stored value that stands for zero (ZERO_OFF).
    pub(super) zero_off: f64,
    pub(super) weights: Option<Column>,
    pub(super) scales: Option<Column>,
    pub(super) offsets: Option<Column>,
}

/// How one row's stored samples become values: `raw * gain + bias`, for each channel of each
/// polarisation. Both are NaN for a channel whose weight is 0.
#[derive(Default)]
pub struct Calibration {
    pub gain: Vec<f32>,
    pub bias: Vec<f32>,
}

impl Table {
    /// The offset of `row` in the file.
    pub fn row_start(&self, row: usize) -> u64 {
        self.start + row as u64 * self.row_bytes
    }

    /// The offset in the file of the stored spectrum `number`, which has `bytes` bytes, and the
    /// number of spectra from there to the end of its row.
    pub fn locate(&self, number: usize, bytes: usize) -> (u64, usize) {
        let (row, index) = (number / self.row_spectra, number % self.row_spectra);
        let at = self.row_start(row) + self.data_offset + index as u64 * bytes as u64;
        (at, self.row_spectra - index)
    }

    /// The calibration of the first `npol` polarisations of `row`. `read` fills a buffer from an
    /// offset into the file.
    pub fn calibration(
        &self,
        row: usize,
        nchans: usize,
        npol: usize,
        read: impl Fn(u64, &mut [u8]) -> Result<()>,
    ) -> Result<Calibration> {
        let start = self.row_start(row);
        let values = |column: Option<Column>, count, absent| match column {
            Some(column) => column.read(count, |offset, out| read(start + offset, out)),
            None => Ok(vec![absent]),
        };
        let weights = values(self.weights, nchans, 1.0)?;
        let scales = values(self.scales, nchans * npol, 1.0)?;
        let offsets = values(self.offsets, nchans * npol, 0.0)?;
        // A column may have only one value for each channel, which then serves every polarisation.
        let cells = weights
            .iter()
            .cycle()
            .zip(scales.iter().cycle())
            .zip(offsets.iter().cycle());
        let (gain, bias) = cells
            .take(nchans * npol)
            .map(|((&weight, scale), offset)| {
                let weight = if weight == 0.0 { f64::NAN } else { weight };
                (
                    (scale * weight) as f32,
                    ((offset - self.zero_off * scale) * weight) as f32,
                )
            })
            .unzip();
        Ok(Calibration { gain, bias })
    }
}
