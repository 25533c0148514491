//! Lists of known pulsars: what `psrcat` prints, its database, and PRESTO's copy of either.

use anyhow::{Context, Result, ensure};

use crate::ephemeris::{Ephemeris, Fields, records};

/// The columns that hold a pulsar's name, and those that hold its spin.
const NAMES: [&str; 5] = ["NAME", "PSRJ", "JNAME", "PSRB", "BNAME"];
const SPINS: [&str; 2] = ["F0", "P0"];

/// Reads the [`plain`](pulsefold_support::text::plain) text of a catalogue. Pulsars that have no period
/// are left out.
pub fn parse(text: &str) -> Result<Vec<Ephemeris>> {
    let mut lines = text.lines().zip(1..);
    let rows = match lines
        .by_ref()
        .take(20)
        .find_map(|(line, _)| Table::of(line))
    {
        Some(table) => Vec::from_iter(lines.filter_map(|(line, at)| Some((at, table.row(line)?)))),
        None => records(text),
    };
    let mut pulsars = Vec::new();
    for (line, mut fields) in rows {
        // The ATNF catalogue has a few impossible orbits. Those pulsars count as binaries of unknown orbit.
        let pulsar = fields.ephemeris().or_else(|_| {
            fields.0.retain(|(key, _)| key != "A1");
            fields.ephemeris()
        });
        let pulsar = pulsar.with_context(|| format!("line {line}"))?;
        pulsars.extend(pulsar.filter(|pulsar| !pulsar.name.is_empty()));
    }
    ensure!(
        !pulsars.is_empty(),
        "it names no pulsar with a period; make it with psrcat -c \"name raj decj f0 f1 pepoch dm pb a1\", and keep the headings"
    );
    Ok(pulsars)
}

/// The headings of a table.
struct Table {
    /// What stands between cells, unless they are set out in columns.
    separator: Option<char>,
    /// Each heading in upper case, after the byte of the line at which it starts.
    headings: Vec<(usize, String)>,
}

impl Table {
    /// The table of which `line` has the headings, if it has them.
    fn of(line: &str) -> Option<Table> {
        let separator = [';', ',', '\t'].into_iter().find(|&c| line.contains(c));
        let heading = |(at, cell): (usize, &str)| (at, cell.trim_start_matches('#').to_uppercase());
        let headings = Vec::from_iter(cells(line, separator).into_iter().map(heading));
        let has = |keys: &[&str]| headings.iter().any(|(_, own)| keys.contains(&own.as_str()));
        (has(&NAMES) && has(&SPINS)).then_some(Table {
            separator,
            headings,
        })
    }

    /// The values on `line`, unless it is a rule, a comment or the units.
    fn row<'a>(&self, line: &'a str) -> Option<Fields<'a>> {
        let cells = cells(line, self.separator);
        let first = cells.iter().find(|cell| !cell.1.is_empty())?.1;
        if first.starts_with(['(', '#', '-']) {
            return None;
        }
        // A `#` before the first heading stands for the rows' numbers, or only marks a comment.
        let is_comment = self.headings[0].1.is_empty() && first.parse::<u32>().is_err();
        let headings = &self.headings[usize::from(is_comment && self.separator.is_none())..];
        // The long form follows a value with its error and its source, which have no heading.
        let is_long = self.separator.is_none() && cells.len() > headings.len();
        let (mut rest, mut drift) = (&cells[..], 0);
        let field = |(start, heading): &(usize, String)| {
            // Its columns drift from their headings, by a little after each value that is missing.
            let off = |index: &usize| rest[*index].0.abs_diff(start.saturating_add_signed(drift));
            let choices = if is_long {
                rest.len()
            } else {
                rest.len().min(1)
            };
            let index = (0..choices).rev().min_by_key(off)?;
            let (at, value) = rest[index];
            (rest, drift) = (&rest[index + 1..], at as isize - *start as isize);
            Some((heading.clone(), value))
        };
        Some(Fields(headings.iter().filter_map(field).collect()))
    }
}

/// The cells of `line`, each after the byte at which it starts.
fn cells(line: &str, separator: Option<char>) -> Vec<(usize, &str)> {
    let (mut all, mut at) = (Vec::new(), 0);
    for cell in line.split(separator.unwrap_or(' ')) {
        if separator.is_some() || !cell.is_empty() {
            all.push((at, cell.trim().trim_matches('"')));
        }
        at += cell.len() + 1;
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_gives_the_same_pulsars() {
        let long = "\
-------------------------------------------------------------------------------
#     NAME               RAJ                    DECJ              F0               DM
                         (hms)                  (dms)             (Hz)             (cm^-3 pc)
-------------------------------------------------------------------------------
1     B0100+10    ab+01  01:02:03.4   2  ab+01  +10:20:30 1 ab+01 2.50   3  ab+01  12.5   1 cd02

2     J0200-20    ab+01  02:00        0  *      -20       0 *     *      0  *      3      0 *
3     J0300-30    ab+01  03:00        0  *      -30       0 *     0.125  0  *      *      0 *
-------------------------------------------------------------------------------
";
        let short = "# NAME RAJ DECJ F0 DM\n1 B0100+10 01:02:03.4 +10:20:30 2.50 12.5\n3 J0300-30 03:00 -30 0.125 *\n";
        let typed = "# name raj decj f0 dm\nB0100+10 01:02:03.4 +10:20:30 2.50 12.5\nJ0300-30 03:00 -30 0.125\n";
        let semicolons = "#;NAME;;RAJ;;DECJ;F0;;DM;\n;;;(hms);;(dms);(Hz);;;\n\
            1;B0100+10;ab;01:02:03.4;2;+10:20:30;2.50;3;12.5;\n3;J0300-30;ab;03:00;0;-30;0.125;0;*;\n";
        let commas = "\"Name\",RAJ,DECJ,F0,DM\n\"B0100+10\",01:02:03.4,+10:20:30,2.50,12.5\nJ0300-30,03:00,-30,0.125,\n";
        let database = "#CATALOGUE 2.5\nPSRB B0100+10 ab\nPSRJ J0102+1020\nRAJ 01:02:03.4 2 ab\nDECJ +10:20:30\n\
            F0 2.50 3 ab\nDM 12.5\n@----\nPSRJ J0200-20\n@----\nPSRJ J0300-30\nRAJ 03:00\nDECJ -30\nF0 0.125\n@----\n";
        let wanted = parse(long).unwrap();
        let read = wanted
            .iter()
            .map(|one| (one.name.as_str(), one.spin[0], one.dm));
        assert!(read.eq([("B0100+10", 2.5, Some(12.5)), ("J0300-30", 0.125, None)]));
        assert_eq!(wanted[1].position, Some((45.0, -30.0)));
        for other in [short, typed, semicolons, commas, database] {
            assert_eq!(parse(other).unwrap(), wanted, "{other}");
        }
    }

    #[test]
    fn columns_may_drift_from_their_headings() {
        let list = "\
#  NAME   PX          PMRA        P0          DM
1  A1     *        0 *        0 0.5   1e-3  12.5  0.1
2  B2     1.5   0.25  2.5   0.25  0.25  1e-3  30.5  0.1
";
        let read = parse(list).unwrap().into_iter();
        let read = read.map(|one| (one.spin[0], one.dm));
        assert!(read.eq([(2.0, Some(12.5)), (4.0, Some(30.5))]));
    }

    #[test]
    fn an_impossible_orbit_leaves_a_binary() {
        let pulsar = &parse("NAME P0 PB A1 TASC EPS2\nB1 0.5 0.2 0.06 58590 -3\n").unwrap()[0];
        assert!(pulsar.is_binary && pulsar.orbit.is_none());
    }

    #[test]
    fn a_list_without_headings_or_with_a_wrong_value_is_refused() {
        let error = |text| format!("{:#}", parse(text).unwrap_err());
        assert!(error("1 B0100+10 2.5 12.5\n").contains("keep the headings"));
        assert!(error("NAME P0\nB1 0.5\nB2 fast\n").starts_with("line 3: P0"));
    }
}
