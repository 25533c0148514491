//! Placing the rows of a table in time, from the time that each row gives for itself.

use anyhow::{Result, ensure};

use crate::spectra::Run;

/// The times of a table's rows.
pub struct Stamps {
    /// The time of each row's centre in seconds, or `None` where the writer left it unset.
    pub centres: Vec<Option<f64>>,
    /// The length of the last row in seconds, if the table gives it.
    pub last_length: Option<f64>,
}

/// Where the rows lie.
pub struct Placed {
    pub runs: Vec<Run>,
    /// The number of spectra that are left out, because an earlier row has their time.
    pub repeated: usize,
}

/// How far stamps stray without any row being out of place, in spectra. `lates` has how much later
/// each row lies than it would in a file without gaps.
///
/// Lost data only ever make later rows later. Stamps that step both ways all the time were read
/// from a clock that is coarser than the sampling.
fn jitter(lates: &[f64]) -> f64 {
    let mut steps: Vec<f64> = lates.windows(2).map(|pair| pair[1] - pair[0]).collect();
    if steps.len() < 8 {
        return 0.0;
    }
    steps.sort_by(f64::total_cmp);
    let fifth = steps.len() / 5;
    let both_ways = steps[steps.len() - 1 - fifth].min(-steps[fifth]);
    4.0 * both_ways.max(0.0)
}

/// Places each row of `row_spectra` spectra to the nearest spectrum. A row without a stamp follows
/// the one before it. The first row must have a stamp.
pub fn place(stamps: &Stamps, row_spectra: usize, tsamp: f64) -> Result<Placed> {
    const WRONG: &str = "so the rows cannot be placed in time; it, or TBIN, is wrong";
    let (rows, length) = (stamps.centres.len(), row_spectra as f64);
    let first = stamps.centres[0].unwrap_or(0.0);
    let start_of = |centre: f64| (centre - first) / tsamp;
    let lates: Vec<f64> = (stamps.centres.iter().enumerate())
        .filter_map(|(row, centre)| Some(start_of((*centre)?) - row as f64 * length))
        .collect();
    let jitter = jitter(&lates);
    let mut runs: Vec<Run> = Vec::new();
    let (mut expected, mut repeated) = (0, 0);
    for (row, centre) in stamps.centres.iter().enumerate() {
        let mut start = expected as f64;
        if let Some(centre) = *centre {
            // Many writers compute the stamps in single precision.
            let rounding = f64::from(f32::EPSILON) * centre.abs() / tsamp;
            let slack = (jitter + rounding).min(length / 2.0).max(0.75);
            // The centre of a last row that is not full may be that of its real spectra.
            let unfilled = match stamps.last_length {
                Some(seconds) if row + 1 == rows => (length - seconds / tsamp).clamp(0.0, length),
                _ => 0.0,
            };
            let late = start_of(centre) - start;
            if late.abs() > slack && (late + unfilled / 2.0).abs() > slack {
                start = start_of(centre).round();
            }
        }
        let reached = runs.last().map_or(0, |run| run.spectra.end);
        ensure!(
            start >= reached as f64 - length && start <= 4.0 * rows as f64 * length,
            "OFFS_SUB runs backwards or leaps at row {}, {WRONG}",
            row + 1
        );
        expected = start as usize + row_spectra;
        let mut run = Run {
            first: row * row_spectra,
            spectra: start as usize..expected,
        };
        repeated += run.skip_to(reached);
        match runs.last_mut() {
            _ if run.spectra.is_empty() => {}
            Some(last) if last.is_continued_by(&run) => last.spectra.end = run.spectra.end,
            _ => runs.push(run),
        }
    }
    ensure!(
        4 * repeated <= rows * row_spectra,
        "OFFS_SUB makes more than a quarter of the spectra overlap, {WRONG}"
    );
    Ok(Placed { runs, repeated })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The runs of rows of 100 spectra of 1 ms that start at these numbers of spectra.
    fn runs(starts: &[f64], last_length: Option<f64>) -> Result<Vec<(usize, usize, usize)>> {
        let centre = |start: &f64| Some(7.05 + start * 1e-3).filter(|centre| centre.is_finite());
        let stamps = Stamps {
            centres: starts.iter().map(centre).collect(),
            last_length,
        };
        let runs = place(&stamps, 100, 1e-3)?.runs.into_iter();
        Ok(runs
            .map(|run| (run.first, run.spectra.start, run.spectra.end))
            .collect())
    }

    #[test]
    fn gaps_and_overlaps_are_placed_to_the_spectrum() {
        let starts = [0.0, 100.0, 240.2, 340.2, 410.0, 410.0, f64::NAN, 611.0];
        let expected = [
            (0, 0, 200),
            (200, 240, 440),
            (430, 440, 510),
            (600, 510, 610),
            (700, 611, 711),
        ];
        assert_eq!(runs(&starts, None).unwrap(), expected);
    }

    #[test]
    fn a_coarse_clock_moves_no_row_but_a_lost_one_shows() {
        let stray = |row: usize| [0.0, 3.0, -2.0, 1.0, -3.0][row % 5];
        let mut starts: Vec<f64> = (0..20).map(|row| row as f64 * 100.0 + stray(row)).collect();
        assert_eq!(runs(&starts, None).unwrap(), [(0, 0, 2000)]);
        starts.remove(9);
        assert_eq!(
            runs(&starts, None).unwrap(),
            [(0, 0, 900), (900, 1000, 2000)]
        );
    }

    #[test]
    fn a_short_last_row_may_have_either_centre() {
        for last in [170.0, 200.0] {
            let found = runs(&[0.0, 100.0, last], Some(0.04));
            assert_eq!(found.unwrap(), [(0, 0, 300)]);
        }
    }

    #[test]
    fn stamps_that_make_no_sense_are_refused() {
        for (starts, cause) in [
            ([0.0, 100.0, 50.0, 150.0], "backwards or leaps at row 3"),
            ([0.0, 100.0, 200.0, 1e9], "backwards or leaps at row 4"),
            ([0.0, 50.0, 100.0, 150.0], "overlap"),
        ] {
            let error = runs(&starts, None).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
