//! NumPy's `.npz`: a zip archive of `.npy` arrays.

use std::io::{Seek, Write};

use anyhow::{Result, ensure};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipWriter};

/// Writes the arrays of riptide's `Periodogram`, with the names and types that it gives them.
/// `snrs` has a row for each period and a column for each width. Two scalars follow, which
/// riptide's `find_peaks` wants as metadata: `tobs` in seconds, and `dm`, which is NaN if unknown.
pub fn write_periodogram(
    out: impl Write + Seek,
    periods: &[f64],
    foldbins: &[u32],
    widths: &[u32],
    snrs: &[f32],
    tobs: f64,
    dm: Option<f64>,
) -> Result<()> {
    let (rows, columns) = (periods.len(), widths.len());
    ensure!(
        foldbins.len() == rows && snrs.len() == rows * columns,
        "the periodogram's arrays differ in length"
    );
    let widths: Vec<i64> = widths.iter().map(|&width| width.into()).collect();
    let mut zip = ZipWriter::new(out);
    add(&mut zip, "periods", "<f8", &[rows], periods)?;
    add(&mut zip, "foldbins", "<u4", &[rows], foldbins)?;
    add(&mut zip, "widths", "<i8", &[columns], &widths)?;
    add(&mut zip, "snrs", "<f4", &[rows, columns], snrs)?;
    add(&mut zip, "tobs", "<f8", &[], &[tobs])?;
    add(&mut zip, "dm", "<f8", &[], &[dm.unwrap_or(f64::NAN)])?;
    zip.finish()?;
    Ok(())
}

/// Adds the array `name` to the archive. `dtype` is NumPy's name for `T`.
fn add<T: bytemuck::Pod>(
    zip: &mut ZipWriter<impl Write + Seek>,
    name: &str,
    dtype: &str,
    shape: &[usize],
    values: &[T],
) -> Result<()> {
    const { assert!(cfg!(target_endian = "little")) };
    let shape: String = shape.iter().map(|length| format!("{length},")).collect();
    let layout = format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': ({shape})}}");
    let options = SimpleFileOptions::default()
        .compression_method(CompressionMethod::Stored)
        .last_modified_time(DateTime::default())
        .large_file(true);
    zip.start_file(format!("{name}.npy"), options)?;
    // This says format 1.0 and 118 bytes of description, so that the values start at byte 128.
    zip.write_all(b"\x93NUMPY\x01\x00\x76\x00")?;
    writeln!(zip, "{layout:117}")?;
    Ok(zip.write_all(bytemuck::cast_slice(values))?)
}
