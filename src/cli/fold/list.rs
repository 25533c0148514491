//! Reads the candidates to fold from a table.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use csv::{ReaderBuilder, StringRecord, Trim};
use pulsefold_candidates::{Spun, Timing, Wanted};
use pulsefold_core::job::{MAX_FOLDS, Orbit};
use pulsefold_support::text;

/// The candidates in the file `path`, of which there is at least one.
pub fn read(path: &Path) -> Result<Vec<Wanted>> {
    parse(&text::read(path)?)
}

fn parse(table: &str) -> Result<Vec<Wanted>> {
    // Excel may start a file with a line that names the separator.
    let is_heading = |line: &&str| !line.trim().is_empty() && !line.starts_with("sep=");
    let skipped = table.lines().take_while(|line| !is_heading(line)).count();
    let table = table
        .splitn(skipped + 1, '\n')
        .nth(skipped)
        .unwrap_or_default();
    let first = table.lines().next().unwrap_or_default();
    let separator = *b",;\t"
        .iter()
        .find(|&&byte| first.contains(char::from(byte)))
        .unwrap_or(&b';');
    let mut builder = ReaderBuilder::new();
    let mut reader = builder
        .delimiter(separator)
        .trim(Trim::All)
        .flexible(true)
        .from_reader(table.as_bytes());
    let headings = Vec::from_iter(reader.headers()?.iter().map(str::to_lowercase));
    ensure!(
        ["period", "period_fit", "period_bary"]
            .iter()
            .any(|name| headings.iter().any(|own| own == name)),
        "the first line names no column `period`"
    );
    let mut wanted = Vec::new();
    for row in reader.records() {
        let row = row?;
        let line = row.position().map_or(0, |place| place.line()) as usize + skipped;
        let cells = Cells {
            headings: &headings,
            row: &row,
            has_decimal_comma: separator != b',',
        };
        if row.iter().any(|cell| !cell.is_empty()) {
            wanted.push(cells.wanted().with_context(|| format!("line {line}"))?);
        }
    }
    ensure!(!wanted.is_empty(), "the table has no candidate");
    ensure!(
        wanted.len() <= MAX_FOLDS,
        "{} candidates are past the limit of {MAX_FOLDS}",
        wanted.len()
    );
    Ok(wanted)
}

/// One row of the table.
struct Cells<'a> {
    headings: &'a [String],
    row: &'a StringRecord,
    /// Whether a comma within a number is its decimal point, as where semicolons part the cells.
    has_decimal_comma: bool,
}

impl Cells<'_> {
    /// The number in the first of the columns `names` that has one.
    fn number(&self, names: &[&'static str]) -> Result<Option<f64>> {
        let cell = |&name: &&'static str| {
            let cell = self
                .row
                .get(self.headings.iter().position(|own| own == name)?)?;
            (!["", "None", "nan", "NaN"].contains(&cell)).then_some((name, cell))
        };
        let read = |(name, cell): (&'static str, &str)| match self.has_decimal_comma {
            true => text::number(&cell.replace(',', ".")).context(name),
            false => text::number(cell).context(name),
        };
        names.iter().find_map(cell).map(read).transpose()
    }

    fn wanted(&self) -> Result<Wanted> {
        ensure!(
            self.row.iter().skip(self.headings.len()).all(str::is_empty),
            "it has more cells than there are headings; write decimals with a point"
        );
        let (seen, barycentric) = (
            self.number(&["period_fit", "period"])?,
            self.number(&["period_bary"])?,
        );
        let period = seen.or(barycentric).context("it has no period")?;
        ensure!(
            period > 0.0 && barycentric.is_none_or(|own| own > 0.0),
            "a period must be above 0"
        );
        let timing = Timing {
            period,
            acceleration: self.number(&["acc_fit", "acc"])?.unwrap_or(0.0),
            epoch: self.number(&["epoch"])?,
        };
        Ok(Wanted {
            dm: self.number(&["dm_fit", "dm"])?,
            spin: Spun::Seen(timing, barycentric),
            orbit: self.orbit()?,
        })
    }

    fn orbit(&self) -> Result<Option<Orbit>> {
        let [period, radius, phase] =
            ["orbit_period", "orbit_radius", "orbit_phase"].map(|name| self.number(&[name]));
        match (period?, radius?, phase?) {
            (None, None, None) => Ok(None),
            (Some(period), Some(radius), Some(phase)) => {
                let orbit = Orbit {
                    period,
                    radius,
                    phase,
                };
                orbit.check().map(|()| Some(orbit))
            }
            _ => bail!("an orbit needs all of orbit_period, orbit_radius and orbit_phase"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn a_table_is_read_as_spreadsheets_save_it() {
        let read =
            |table: &str| format!("{:?}", parse(table).map_err(|error| format!("{error:#}")));
        let clean = read("period,dm,period_fit,dm_fit\n1.5,30,1.5001,\n0.25,7.5,,8\n");
        assert!(
            clean.contains("Some(30.0)") && clean.contains("1.5001") && clean.contains("Some(8.0)")
        );
        for saved in [
            "sep=;\nPeriod;DM;period_fit;dm_fit\n1,5;30;1,5001\n;;;\n0,25;7,5;;8",
            "\n\"period\"\tdm\tperiod_fit\tdm_fit\n1.5\t30\t1.5001\tNone\n 0.25\t7.5\t\t8\n\n",
        ] {
            assert_eq!(read(saved), clean);
        }
        assert!(read("period,dm\n1,5,30\n").contains("line 2: it has more cells"));
        assert!(read("period,dm\n1,30\nx,30\n").contains("line 3: period"));
        assert!(read("1.5,30\n").contains("no column `period`"));
        assert!(read("period,dm\n").contains("no candidate"));
    }
}
