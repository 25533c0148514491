//! One CSV file with the candidates of many observations.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use csv::{ByteRecord, Reader, ReaderBuilder, Writer};
use pulsefold_candidates::without_formulas;
use pulsefold_support::files::{CannotWrite, write_atomic_with};
use serde::{Deserialize, Serialize};

/// The columns that say where a candidate is from. Those of `candidates.csv` follow.
const ORIGIN: [&str; 6] = ["file", "folder", "rank", "mjd", "ra", "dec"];

/// When and where an observation was made, as far as its header says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pointing {
    pub mjd: Option<f64>,
    /// J2000 right ascension and declination in degrees.
    pub position: Option<(f64, f64)>,
}

/// The candidates of one observation, as rows of the joint table.
pub struct Rows {
    header: ByteRecord,
    rows: Vec<ByteRecord>,
}

impl Rows {
    /// Reads the `candidates.csv` of a search of `file`, or its `pulses.csv` if it was for single pulses
    /// alone. `folder` is its output folder, relative to `base`, where the joint table lies.
    pub fn read(base: &Path, folder: &str, file: &str, pointing: Pointing) -> Result<Rows> {
        let [candidates, pulses] =
            ["candidates.csv", "pulses.csv"].map(|name| base.join(folder).join(name));
        let path = if pulses.exists() && !candidates.exists() {
            pulses
        } else {
            candidates
        };
        let attempt = || -> Result<Rows> {
            let mut reader = Reader::from_path(&path)?;
            let mut header = ByteRecord::from(&ORIGIN[..]);
            header.extend(reader.byte_headers()?);
            let (ra, dec) = pointing.position.unzip();
            let [mjd, ra, dec] = [pointing.mjd, ra, dec]
                .map(|value| value.map_or_else(String::new, |value| format!("{value:.9}")));
            let [file, folder] = [file, folder].map(without_formulas);
            let mut rows = Vec::new();
            for (rank, own) in reader.byte_records().enumerate() {
                let origin = [&file, &folder, &rank.to_string(), &mjd, &ra, &dec];
                let mut row = ByteRecord::from(&origin[..]);
                row.extend(&own?);
                rows.push(row);
            }
            Ok(Rows { header, rows })
        };
        attempt().with_context(|| format!("cannot read {}", path.display()))
    }

    /// The number of candidates.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Makes `table` if it is missing, and adds at its right any of these rows' columns that it
    /// lacks. Returns its size.
    pub fn make_room(&self, table: &Path) -> Result<u64> {
        let mut header = match table.exists() {
            true => header_of(table)?,
            false => ByteRecord::new(),
        };
        let width = header.len();
        for name in &self.header {
            if header.iter().all(|known| known != name) {
                header.push_field(name);
            }
        }
        if header.len() > width {
            write_atomic_with(table, |out| {
                let mut writer = Writer::from_writer(out);
                writer.write_record(&header)?;
                let old = (width > 0).then(|| ReaderBuilder::new().flexible(true).from_path(table));
                for row in (old.transpose()?.into_iter()).flat_map(Reader::into_byte_records) {
                    let mut row = row?;
                    row.extend((row.len()..header.len()).map(|_| ""));
                    writer.write_record(&row)?;
                }
                Ok(writer.flush()?)
            })?;
        }
        Ok(table.metadata()?.len())
    }

    /// Adds the rows to `table`, for which [`Rows::make_room`] has been called, and flushes it to
    /// the disk. Each cell goes under its own heading.
    pub fn append_to(&self, table: &Path) -> Result<()> {
        let place = |name: &[u8]| self.header.iter().position(|own| own == name);
        let places: Vec<Option<usize>> = header_of(table)?.iter().map(place).collect();
        let attempt = || -> Result<()> {
            let mut file = File::options().read(true).append(true).open(table)?;
            // An editor may have saved the table without its last line end.
            let mut last = [0];
            file.seek(SeekFrom::End(-1))?;
            file.read_exact(&mut last)?;
            let start = if last == *b"\n" { "" } else { "\n" };
            let mut writer = Writer::from_writer(Vec::from(start));
            for row in &self.rows {
                let cell = |place: &Option<usize>| place.map_or(&b""[..], |place| &row[place]);
                writer.write_record(places.iter().map(cell))?;
            }
            file.write_all(&writer.into_inner()?)?;
            Ok(file.sync_data()?)
        };
        attempt().with_context(|| CannotWrite(table.to_owned()))
    }
}

/// Takes back whatever was added to `table` after it had `size` bytes.
pub fn cut_back(table: &Path, size: u64) -> Result<()> {
    if table.metadata().is_ok_and(|file| file.len() > size) {
        let file = File::options().write(true).open(table);
        (file.and_then(|file| file.set_len(size).and_then(|()| file.sync_data())))
            .with_context(|| CannotWrite(table.to_owned()))?;
    }
    Ok(())
}

/// Fails if there is a table that rows cannot be added to.
pub fn check(table: &Path) -> Result<()> {
    table
        .exists()
        .then(|| header_of(table))
        .transpose()
        .map(drop)
}

fn header_of(table: &Path) -> Result<ByteRecord> {
    let attempt = || {
        let header = Reader::from_path(table)?.byte_headers()?.clone();
        ensure!(
            header.iter().any(|name| name == b"folder"),
            "it has no column `folder`; save it as UTF-8 with commas, or remove it to have it made again"
        );
        Ok(header)
    };
    attempt().with_context(|| format!("cannot add to {}", table.display()))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn rows_go_under_their_headings_in_a_table_that_was_edited() {
        let base = tempfile::tempdir().unwrap();
        let table = base.path().join("all.csv");
        fs::create_dir(base.path().join("b")).unwrap();
        fs::write(
            base.path().join("b/candidates.csv"),
            "snr,flag\n9,\n8,rfi\n",
        )
        .unwrap();
        let seen = Pointing {
            mjd: Some(6e4),
            position: None,
        };
        let rows = Rows::read(base.path(), "b", "=a,b.fil", seen).unwrap();
        let add = |old: &str| {
            fs::write(&table, old).unwrap();
            let size = rows.make_room(&table)?;
            rows.append_to(&table)?;
            cut_back(&table, size)?;
            rows.append_to(&table)?;
            anyhow::Ok(fs::read_to_string(&table).unwrap())
        };

        let saved = "\u{feff}note,flag,snr,dec,ra,mjd,rank,folder,file\r\nseen,,7,,,,0,a,a.fil";
        let new = "\n,,9,,,60000.000000000,0,b,\"'=a,b.fil\"\n,rfi,8,,,60000.000000000,1,b,\"'=a,b.fil\"\n";
        assert_eq!(add(saved).unwrap(), format!("{saved}{new}"));

        let widened = add("file,folder,rank,mjd,ra,dec,snr\na.fil,a,0,,,,7\n").unwrap();
        let lines: Vec<_> = widened.lines().collect();
        assert_eq!(
            lines[..2],
            ["file,folder,rank,mjd,ra,dec,snr,flag", "a.fil,a,0,,,,7,"]
        );
        assert!(lines[3].ends_with(",8,rfi") && lines.len() == 4);

        let error = format!("{:#}", add("file;folder;snr\n").unwrap_err());
        assert!(error.contains("with commas"), "{error}");
    }
}
