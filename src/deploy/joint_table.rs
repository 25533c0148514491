//! One CSV file with the candidates of many observations.

#![cfg_attr(
    not(unix),
    allow(dead_code, reason = "only a campaign adds to a table")
)]

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use csv::{ByteRecord, Reader, ReaderBuilder, Writer, WriterBuilder};
use pulsefold_candidates::without_formulas;
use pulsefold_core::job::{Job, Shape};
use pulsefold_support::files::{self, CannotWrite, write_atomic_with};

pub use super::coincidence::Pointing;
use super::coincidence::{self, Kind, Signal};

/// A search's tables of candidates and of single pulses.
pub const TABLES: [&str; 2] = ["candidates.csv", "pulses.csv"];
/// The columns that say where a candidate is from. Those of `candidates.csv` follow.
const ORIGIN: [&str; 7] = ["file", "folder", "rank", "mjd", "ra", "dec", "beam"];

/// The columns that [`mark`] fills in, which come last.
const MARKS: [&str; 3] = ["beams", "pointings", "interference"];

impl Pointing {
    /// That of `job`, whose header has this `beam`.
    pub fn of(job: &Job, beam: Option<u32>) -> Pointing {
        let of_pulses = || job.pulses.as_ref().map(|search| search.shape(0));
        let shape = job.shapes().next().or_else(of_pulses);
        Pointing {
            mjd: job.observation.mjd,
            position: job.observation.position,
            beam,
            seconds: shape.map(Shape::duration),
        }
    }
}

/// The candidates of one observation, as rows of the joint table.
pub struct Rows {
    header: ByteRecord,
    rows: Vec<ByteRecord>,
}

impl Rows {
    /// Reads the candidates of a search of `file`, or its single pulses if it was for those alone.
    /// `folder` is its output folder, relative to `base`, where the joint table lies.
    pub fn read(base: &Path, folder: &str, file: &str, pointing: Pointing) -> Result<Rows> {
        let name = TABLES
            .into_iter()
            .find(|name| base.join(folder).join(name).exists());
        Rows::read_table(name.unwrap_or(TABLES[0]), base, folder, file, pointing)
    }

    /// The same for one of its [`TABLES`].
    pub fn read_table(
        name: &str,
        base: &Path,
        folder: &str,
        file: &str,
        pointing: Pointing,
    ) -> Result<Rows> {
        let path = base.join(folder).join(name);
        let attempt = || -> Result<Rows> {
            let mut reader = Reader::from_path(&path)?;
            let mut header = ByteRecord::from(&ORIGIN[..]);
            // A single pulse has an MJD of its own.
            let own = reader.byte_headers()?.iter();
            header.extend(own.map(|name| if name == b"mjd" { b"mjd_pulse" } else { name }));
            header.extend(MARKS);
            let beam = pointing
                .beam
                .map_or_else(String::new, |beam| beam.to_string());
            let (ra, dec) = pointing.position.unzip();
            let [mjd, ra, dec] = [pointing.mjd, ra, dec]
                .map(|value| value.map_or_else(String::new, |value| format!("{value:.9}")));
            let [file, folder] = [file, folder].map(without_formulas);
            let mut rows = Vec::new();
            for (rank, own) in reader.byte_records().enumerate() {
                let origin = [&file, &folder, &rank.to_string(), &mjd, &ra, &dec, &beam];
                let mut row = ByteRecord::from(&origin[..]);
                row.extend(&own?);
                row.extend(MARKS.map(|_| ""));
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

    /// The rows, with each cell under its own heading in `header`.
    fn under(&self, header: &ByteRecord) -> Vec<ByteRecord> {
        let place = |name: &[u8]| self.header.iter().position(|own| own == name);
        let places = Vec::from_iter(header.iter().map(place));
        let moved = |row: &ByteRecord| {
            let cell = |place: &Option<usize>| place.map_or(&b""[..], |place| &row[place]);
            places.iter().map(cell).collect()
        };
        self.rows.iter().map(moved).collect()
    }

    /// Makes `table` if it is missing, and adds at its right any of these rows' columns that it
    /// lacks. Returns its size.
    pub fn make_room(&self, table: &Path) -> Result<u64> {
        let mut header = match table.exists() {
            true => header_of(table)?,
            false => ByteRecord::new(),
        };
        let width = header.len();
        widen(&mut header, &self.header);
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
        let rows = self.under(&header_of(table)?);
        let attempt = || -> Result<()> {
            let mut file = File::options().read(true).append(true).open(table)?;
            // An editor may have saved the table without its last line end.
            let mut last = [0];
            file.seek(SeekFrom::End(-1))?;
            file.read_exact(&mut last)?;
            let start = if last == *b"\n" { "" } else { "\n" };
            let mut writer = Writer::from_writer(Vec::from(start));
            rows.iter().try_for_each(|row| writer.write_record(row))?;
            file.write_all(&writer.into_inner()?)?;
            Ok(file.sync_data()?)
        };
        attempt().with_context(|| CannotWrite(table.to_owned()))
    }
}

/// Makes `table` hold all of `rows`, or removes it if there are none. An observation without candidates
/// still has its [`Rows`].
pub fn write(table: &Path, rows: &[Rows], observations: &[(String, Pointing)]) -> Result<()> {
    let mut header = ByteRecord::new();
    rows.iter().for_each(|own| widen(&mut header, &own.header));
    let all = rows.iter().flat_map(|own| own.under(&header)).collect();
    match rows.is_empty() {
        true => files::remove(table),
        false => write_marked(table, &header, all, observations)?,
    }
    Ok(())
}

/// Marks the interference in `table`, and puts the likeliest pulsars first. `observations` has each
/// observation's folder. Columns that a user has added are kept.
pub fn mark(table: &Path, observations: &[(String, Pointing)]) -> Result<()> {
    let mut header = header_of(table)?;
    widen(&mut header, &ByteRecord::from(&MARKS[..]));
    let rows = ReaderBuilder::new()
        .flexible(true)
        .from_path(table)?
        .into_byte_records();
    write_marked(
        table,
        &header,
        rows.collect::<Result<_, _>>()?,
        observations,
    )
}

fn write_marked(
    table: &Path,
    header: &ByteRecord,
    rows: Vec<ByteRecord>,
    observations: &[(String, Pointing)],
) -> Result<()> {
    let columns: HashMap<&[u8], usize> = header.iter().zip(0..).collect();
    let cell = |row: usize, name: &str| {
        let cell = columns
            .get(name.as_bytes())
            .and_then(|&at| rows[row].get(at));
        cell.unwrap_or_default()
    };
    let number = |row, name| str::from_utf8(cell(row, name)).ok()?.parse::<f64>().ok();
    let folders = observations
        .iter()
        .map(|one| without_formulas(&one.0).into_bytes());
    let folders: HashMap<Vec<u8>, usize> = folders.zip(0..).collect();
    let signal = |row: usize| {
        let periodic = || {
            Some(Kind::Periodic {
                frequency: 1.0 / number(row, "period_fit").or(number(row, "period"))?,
                ducy: number(row, "ducy")?,
            })
        };
        let pulse = || {
            Some(Kind::Pulse {
                time: number(row, "time")?,
                width: number(row, "width_s")?,
            })
        };
        let signal = Signal {
            observation: *folders.get(cell(row, "folder"))?,
            snr: number(row, "snr")?,
            kind: periodic().or_else(pulse)?,
        };
        Some((row, signal))
    };
    let pointings = Vec::from_iter(observations.iter().map(|one| one.1));
    let mut spreads = vec![None; rows.len()];
    let is_periodic = |(_, signal): &(usize, Signal)| matches!(signal.kind, Kind::Periodic { .. });
    let kinds: (Vec<_>, Vec<_>) = (0..rows.len()).filter_map(signal).partition(is_periodic);
    for kind in <[_; 2]>::from(kinds) {
        let (own, signals): (Vec<usize>, Vec<Signal>) = kind.into_iter().unzip();
        for (row, spread) in own
            .into_iter()
            .zip(coincidence::spreads(&pointings, &signals))
        {
            spreads[row] = Some(spread);
        }
    }
    let verdict = |row: usize| match spreads[row] {
        _ if !cell(row, "known").is_empty() => "",
        Some(spread) if spread.in_many_beams => "beams",
        Some(spread) if spread.in_many_pointings => "pointings",
        _ => "",
    };
    let mut order = Vec::from_iter(0..rows.len());
    order.sort_by_cached_key(|&row| {
        // The bits of positive floats sort as the floats do.
        let snr = Reverse(number(row, "snr").unwrap_or(0.0).max(0.0).to_bits());
        let doubts = (!verdict(row).is_empty(), !cell(row, "flag").is_empty());
        (
            doubts,
            snr,
            cell(row, "folder"),
            number(row, "rank").map(|rank| rank as u64),
        )
    });
    files::update_with(table, |out| {
        let mut writer = WriterBuilder::new().flexible(true).from_writer(out);
        writer.write_record(header)?;
        for &row in &order {
            let mut cells = Vec::from_iter(&rows[row]);
            cells.resize(header.len().max(cells.len()), b"");
            let marks = spreads[row].map(|own| {
                [
                    own.beams.to_string(),
                    own.pointings.to_string(),
                    verdict(row).to_owned(),
                ]
            });
            for (name, mark) in MARKS.iter().zip(marks.iter().flatten()) {
                cells[columns[name.as_bytes()]] = mark.as_bytes();
            }
            writer.write_record(cells)?;
        }
        Ok(writer.flush()?)
    })
}

/// Adds to `header` those of `names` that it lacks.
fn widen(header: &mut ByteRecord, names: &ByteRecord) {
    for name in names {
        if header.iter().all(|known| known != name) {
            header.push_field(name);
        }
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
            ..Pointing::default()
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

        let saved = "\u{feff}note,flag,snr,dec,ra,mjd,rank,folder,file,beam,beams,pointings,interference\r\nseen,,7,,,,0,a,a.fil,,,,";
        let new = "\n,,9,,,60000.000000000,0,b,\"'=a,b.fil\",,,,\n,rfi,8,,,60000.000000000,1,b,\"'=a,b.fil\",,,,\n";
        assert_eq!(add(saved).unwrap(), format!("{saved}{new}"));

        let widened = add("file,folder,rank,mjd,ra,dec,snr\na.fil,a,0,,,,7\n").unwrap();
        let lines: Vec<_> = widened.lines().collect();
        assert_eq!(
            lines[..2],
            [
                "file,folder,rank,mjd,ra,dec,snr,beam,flag,beams,pointings,interference",
                "a.fil,a,0,,,,7,,,,,"
            ]
        );
        assert!(lines[3].ends_with(",8,,rfi,,,") && lines.len() == 4);

        let error = format!("{:#}", add("file;folder;snr\n").unwrap_err());
        assert!(error.contains("with commas"), "{error}");
    }
}
