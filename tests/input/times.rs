//! Rows and files that do not simply follow each other in time.

use std::ops::Range;

use crate::common::Scratch;
use crate::example::{self, MISSING, NCHANS, NSAMPLES, SEARCH, WHOLE, assert_found, search, snr};
use crate::fixtures::{Fits, Row};
use crate::work_unit;

/// The number of spectra in a row. There are 32 rows.
const ROW: usize = 512;

fn data() -> Vec<u8> {
    example::bytes(&example::spectra())
}

/// PSRFITS with a row for each of `starts`, which are numbers of the example's spectra.
fn rows_at(data: &[u8], starts: impl IntoIterator<Item = usize>) -> Fits {
    let row = |start: usize| Row {
        slot: 0,
        late: start as f64 / ROW as f64,
        weights: vec![1.0; NCHANS],
        scale: 1.0,
        offset: 0.0,
        data: data[start * NCHANS..][..ROW * NCHANS].to_vec(),
    };
    Fits {
        nsblk: ROW,
        rows: starts.into_iter().map(row).collect(),
        ..example::fits(8, &[])
    }
}

/// The starts of the whole rows that fit into `spectra`.
fn whole_rows(spectra: Range<usize>) -> impl Iterator<Item = usize> {
    (spectra.start..=spectra.end - ROW).step_by(ROW)
}

fn fil(data: &[u8], spectra: Range<usize>) -> Vec<u8> {
    example::fil(NCHANS, spectra.start).file(&data[spectra.start * NCHANS..spectra.end * NCHANS])
}

/// Writes `files`, and returns their names from the last to the first.
fn write_all(scratch: &Scratch, files: &[Vec<u8>]) -> String {
    let write = |(index, file): (usize, &Vec<u8>)| {
        scratch.write(&index.to_string(), file);
        format!("{index} ")
    };
    files.iter().enumerate().rev().map(write).collect()
}

/// The line of the work unit that describes the prepared samples, and has their hash.
fn prepared(scratch: &Scratch, files: &[Vec<u8>]) -> String {
    let arguments = format!("{} --dm 60 --science 1", write_all(scratch, files));
    let xml = work_unit(scratch, &arguments);
    let line = xml.lines().find(|line| line.contains("<filterbank"));
    line.unwrap().to_owned()
}

#[test]
fn a_jump_of_part_of_a_row_keeps_the_phase() {
    let (scratch, data, half) = (Scratch::new(), data(), NSAMPLES / 2);
    let (early, late) = (half - 2 * ROW / 5, half + 2 * ROW / 5);
    let one = |next| rows_at(&data, whole_rows(0..half).chain(whole_rows(next..NSAMPLES))).file();
    let two = |next| [0..half, next..NSAMPLES].map(|part| rows_at(&data, whole_rows(part)).file());
    let sigproc = |next| vec![fil(&data, 0..half), fil(&data, next..NSAMPLES)];
    let cases = [
        (vec![one(late)], MISSING, "are missing"),
        (vec![one(early)], WHOLE, "rows overlap in time"),
        (two(late).to_vec(), MISSING, "are missing"),
        (two(early).to_vec(), WHOLE, "files overlap in time"),
        (sigproc(late), MISSING, "are missing"),
        (sigproc(early), WHOLE, "files overlap in time"),
    ];
    scratch.write("whole", fil(&data, 0..NSAMPLES));
    for science in [1, 2] {
        let undamaged = snr(&search(&scratch, science, "whole"));
        for (files, tolerance, warning) in &cases {
            let ran = search(&scratch, science, &write_all(&scratch, files));
            assert_found(&ran.says(warning), undamaged, *tolerance);
        }
    }
}

#[test]
fn rows_and_files_are_placed_to_the_spectrum() {
    let (scratch, data) = (Scratch::new(), data());
    let whole = prepared(&scratch, &[fil(&data, 0..4096)]);
    let overlapping = [0, 512, 1000, 1000, 1512, 2024, 2536, 3048, 3560, 3584];
    assert_eq!(
        prepared(&scratch, &[rows_at(&data, overlapping).file()]),
        whole
    );
    let pair = [fil(&data, 0..2000), fil(&data, 1999..4096)];
    assert_eq!(prepared(&scratch, &pair), whole);

    let pair = [fil(&data, 0..2048), fil(&data, 2049..4097)];
    let starts = whole_rows(0..2048).chain(whole_rows(2049..4097));
    let gapped = prepared(&scratch, &[rows_at(&data, starts).file()]);
    assert_eq!(prepared(&scratch, &pair), gapped);
    assert!(gapped.contains("nsamples=\"4097\""), "{gapped}");
}

#[test]
fn a_later_file_is_placed_by_whatever_its_header_offers() {
    let (scratch, data) = (Scratch::new(), data());
    // One row of 1.024 s is lost between the files.
    let expected = prepared(&scratch, &[fil(&data, 0..2048), fil(&data, 2560..4096)]);
    let moved = [("STT_SMJD", "5"), ("STT_OFFS", "0.12")];
    let counted = [("NSUBOFFS", "5")];
    // Each clock gives OFFS_SUB in rows, from a row's number in the observation and in its file.
    let running: fn(f64, f64) -> f64 = |number, _| number + 0.5;
    let afresh: fn(f64, f64) -> f64 = |_, index| index + 0.5;
    let unset: fn(f64, f64) -> f64 = |_, _| 0.0;
    let numbers: fn(f64, f64) -> f64 = |number, _| (number + 1.0) / 1.024;
    let cases: [(_, &[_], &[_]); 8] = [
        (running, &[], &[]),
        (running, &[], &[("NSUBOFFS", "4")]),
        (running, &moved, &counted),
        (afresh, &moved, &counted),
        (afresh, &[], &counted),
        (unset, &[], &counted),
        (unset, &moved, &[]),
        (numbers, &[], &[("TTYPE1", "'INDEXVAL'")]),
    ];
    for (case, (clock, primary, cards)) in cases.into_iter().enumerate() {
        let mut files = [0..2048, 2560..4096].map(|part| rows_at(&data, whole_rows(part)));
        for file in &mut files {
            for (index, row) in file.rows.iter_mut().enumerate() {
                row.late = clock(row.late, index as f64) - 0.5;
            }
        }
        (files[1].primary, files[1].cards) = (primary.to_vec(), cards.to_vec());
        (files[0].cards).extend(cards.iter().filter(|card| card.0 == "TTYPE1"));
        let files = files.map(|file| file.file());
        assert_eq!(prepared(&scratch, &files), expected, "case {case}");
    }
}

#[test]
fn every_row_is_searched_whatever_naxis2_says() {
    let (scratch, data) = (Scratch::new(), data());
    let mut fits = rows_at(&data, whole_rows(0..NSAMPLES));
    scratch.write("whole", fits.file());
    for science in [1, 2] {
        let undamaged = snr(&search(&scratch, science, "whole"));
        for rows in ["4", "0"] {
            fits.cards = vec![("NAXIS2", rows)];
            // A writer that was stopped has not finished its last block either.
            let file = fits.file();
            let end = file.iter().rposition(|&byte| byte != 0).unwrap();
            scratch.write("a", &file[..=end]);
            let warning = format!("NAXIS2 says {rows} rows, but the file holds 32");
            assert_found(
                &search(&scratch, science, "a").says(&warning),
                undamaged,
                0.0,
            );
        }
    }
}

#[test]
fn padding_and_later_extensions_are_not_rows() {
    let (scratch, data) = (Scratch::new(), data());
    // These rows are shorter than the padding after them.
    let mut fits = Fits::new(4, (1, "AA+BB"), 8, &data[..4 * 64 * 26]);
    let file = fits.file();
    let expected = prepared(&scratch, std::slice::from_ref(&file));
    let extension = format!("{:5760}", "XTENSION= 'BINTABLE'").into_bytes();
    fits.cards.push(("NAXIS2", "3"));
    for (file, warning) in [
        ([&file[..], &extension].concat(), None),
        ([&file[..], &[7; 5000]].concat(), Some("5000 bytes follow")),
        (fits.file(), Some("the file holds 26")),
    ] {
        assert_eq!(prepared(&scratch, &[file]), expected);
        let ran = scratch.run("search 0 --dm 0 --backend cpu --dry-run").ok();
        assert_eq!(ran.stderr.contains("warning"), warning.is_some(), "{ran:?}");
        ran.says(warning.unwrap_or(""));
    }
}

#[test]
fn rows_that_run_backwards_are_refused() {
    let (scratch, data) = (Scratch::new(), data());
    scratch.write("a", rows_at(&data, [0, 512, 1024, 100, 2048]).file());
    let ran = scratch.run(&format!("{SEARCH} a"));
    ran.fails(1, "OFFS_SUB runs backwards or leaps at row 4");
}
