//! Levels and gains that jump: between files, between rows, and within a file or a series.

use crate::common::{Ran, Scratch};
use crate::example::{
    self, NCHANS, NSAMPLES, SEARCH, TSAMP, WHOLE, assert_found, bytes, fil, fits, search, snr,
};
use crate::fixtures::{Dice, Fits, Row, Sigproc, floats};

/// `values`, in spectra of `nchans`, with `change(spectrum, channel, value)` applied.
fn changed(values: &[f32], nchans: usize, change: impl Fn(usize, usize, f32) -> f32) -> Vec<f32> {
    let value = |(at, &x): (usize, &f32)| change(at / nchans, at % nchans, x);
    values.iter().enumerate().map(value).collect()
}

/// Writes `values` as `count` consecutive files, and returns their names.
fn write_files(scratch: &Scratch, values: &[f32], nchans: usize, count: usize) -> String {
    let write = |(index, part): (usize, &[f32])| {
        let header = fil(nchans, index * NSAMPLES / count);
        scratch.write(&format!("{index}.fil"), header.file(&bytes(part)));
        format!("{index}.fil ")
    };
    values
        .chunks(values.len() / count)
        .enumerate()
        .map(write)
        .collect()
}

#[test]
fn a_second_file_that_is_higher_by_two_channel_sigmas_costs_nothing_or_is_reported() {
    let (scratch, values) = (Scratch::new(), example::spectra_at(256, example::DM));
    let whole = search(&scratch, 2, &write_files(&scratch, &values, 256, 2));
    assert!(!whole.stderr.contains("jumps"), "{whole:?}");
    let values = changed(&values, 256, |t, _, x| {
        x + 2.0 * f32::from(t >= NSAMPLES / 2)
    });
    let files = write_files(&scratch, &values, 256, 2);
    let ran = search(&scratch, 2, &files).says("jumps at 16.384 s; the parts are evened out");
    assert_found(&ran, snr(&whole), WHOLE);
    for (science, option) in [(1, "--science"), (2, "--no-clean --science")] {
        let line = format!("{SEARCH} --dm 60 {option} {science} {files}");
        scratch
            .run(&line)
            .ok()
            .says("warning: the level or the gain jumps at 16.384 s");
    }
}

#[test]
fn many_short_files_may_each_have_their_own_bandpass_and_gain() {
    let (scratch, values, mut dice) = (Scratch::new(), example::spectra(), Dice(2));
    let undamaged = snr(&search(
        &scratch,
        2,
        &write_files(&scratch, &values, NCHANS, 1),
    ));
    let levels = [(); 8].map(|()| [(); NCHANS].map(|()| dice.noise()));
    let values = changed(&values, NCHANS, |t, c, x| {
        let file = 8 * t / NSAMPLES;
        x * [1.0, 0.5, 1.4][file % 3] + levels[file][c]
    });
    let ran = search(&scratch, 2, &write_files(&scratch, &values, NCHANS, 8));
    assert_found(&ran.says("jumps 7 times"), undamaged, WHOLE);
}

#[test]
fn a_jump_within_a_file_is_placed_and_removed() {
    let (scratch, values) = (Scratch::new(), example::spectra());
    let write = |values: &[f32]| {
        scratch.write(
            "a.fil",
            fil(NCHANS, 0).int("nbits", 32).file(&floats(values)),
        );
    };
    write(&values);
    let undamaged = snr(&search(&scratch, 2, "a.fil"));
    type After = fn(usize, f32) -> f32;
    let kinds: [(usize, After); 5] = [
        (7001, |_, x| x + 2.0),
        (15_700, |_, x| x - 30.0),
        (9000, |c, x| x + 3.0 * f32::from(c < 5)),
        (11_003, |_, x| 10.0 * x),
        (5555, |_, x| 0.3 * (x + 20.0) - 20.0),
    ];
    for (start, after) in kinds {
        write(&changed(&values, NCHANS, |t, c, x| {
            if t < start { x } else { after(c, x) }
        }));
        let words = format!("at {:.3} s", start as f64 * TSAMP);
        assert_found(&search(&scratch, 2, "a.fil").says(&words), undamaged, WHOLE);
    }
    search(&scratch, 1, "a.fil").says("warning: the level or the gain jumps at 11.110 s");
}

#[test]
fn psrfits_rows_that_jump_are_evened_out_alike_by_any_threads() {
    let (scratch, data, mut dice) = (Scratch::new(), bytes(&example::spectra()), Dice(9));
    let mut file = Fits {
        nsblk: 1024,
        ..fits(8, &data)
    };
    file.rows.truncate(NSAMPLES / 1024);
    for (row, data) in file.rows.iter_mut().zip(data.chunks(1024 * NCHANS)) {
        row.data = data.to_vec();
    }
    scratch.write("a.fits", file.file());
    let whole = search(&scratch, 2, "a.fits");
    assert!(!whole.stderr.contains("jumps"), "{whole:?}");
    for Row { scale, offset, .. } in &mut file.rows {
        (*scale, *offset) = (1.5 + dice.noise() / 4.0, 20.0 * dice.noise());
    }
    scratch.write("a.fits", file.file());
    let ran = search(&scratch, 2, "a.fits --threads 1").says("from row to row");
    assert_found(&ran, snr(&whole), WHOLE);
    assert_eq!(search(&scratch, 2, "a.fits --threads 3").stdout, ran.stdout);
    search(&scratch, 1, "a.fits").says("warning: the level or the gain jumps from row to row");
}

fn search_series(scratch: &Scratch, science: u32, values: &[f32]) -> Ran {
    let header = Sigproc::tim(TSAMP).real("refdm", example::DM);
    scratch.write("a.tim", header.file(&floats(values)));
    scratch
        .run(&format!("{SEARCH} --science {science} a.tim"))
        .ok()
}

#[test]
fn jumps_in_a_series_are_removed_by_science_2_and_reported_by_science_1() {
    let (scratch, values) = (Scratch::new(), example::series());
    let undamaged = snr(&search_series(&scratch, 2, &values));
    let kinds: [fn(usize, f32) -> f32; 4] = [
        |t, x| x + 32.0 * f32::from(t > 9000),
        |t, x| x + [0.0, 9.0, -20.0, 400.0, 3.0][t / 4000] + t as f32 / 9000.0,
        |t, x| (x + 100.0) * if t > 9000 { 3.0 } else { 1.0 },
        |t, x| x * if t > 9000 { 0.2 } else { 1.0 },
    ];
    for kind in kinds {
        let values = changed(&values, 1, |t, _, x| kind(t, x));
        search_series(&scratch, 1, &values).says("science 2 removes jumps");
        let ran = search_series(&scratch, 2, &values).says("evened out");
        assert_found(&ran, undamaged, WHOLE);
    }
}

#[test]
fn the_parts_of_a_series_reach_a_task_and_merge() {
    let scratch = Scratch::new();
    let values = changed(&example::series(), 1, |t, _, x| {
        x + 32.0 * f32::from(t > 9000)
    });
    let searched = search_series(&scratch, 2, &values);
    let split = SEARCH.replace("search --backend cpu", "split --tasks 1 --out work");
    scratch.run(&format!("{split} --science 2 a.tim")).ok();
    assert!(
        scratch
            .text("work/job.xml")
            .contains("<part start=\"9001\"")
    );
    for task in std::fs::read_dir(scratch.path("work/tasks")).unwrap() {
        Ran::from(
            scratch
                .command("task --backend cpu")
                .current_dir(task.unwrap().path()),
        )
        .ok();
    }
    assert_eq!(
        scratch.run("merge work --out out").ok().stdout,
        searched.stdout
    );
}

#[test]
fn the_edges_of_wide_square_pulses_in_a_series_are_no_jumps() {
    let (scratch, mut dice) = (Scratch::new(), Dice(1));
    let is_on = |t: usize| (t as f64 * TSAMP / example::PERIOD + 0.9).fract() < 0.5;
    let values = (0..NSAMPLES).map(|t| dice.noise() + 5.0 * f32::from(is_on(t)));
    let ran = search_series(&scratch, 2, &values.collect::<Vec<_>>());
    assert!(!ran.stderr.contains("jumps") && snr(&ran) > 50.0, "{ran:?}");
}

#[test]
fn a_pulse_at_the_end_of_a_series_and_two_close_dips_are_no_jumps() {
    let (scratch, mut values) = (Scratch::new(), example::series());
    values[NSAMPLES - 40..].iter_mut().for_each(|x| *x += 5.0);
    for start in [13_000, 13_190] {
        values[start..start + 64]
            .iter_mut()
            .for_each(|x| *x -= 25.0);
    }
    let ran = search_series(&scratch, 2, &values).says("far below the noise");
    assert!(!ran.stderr.contains("jumps") && snr(&ran) > 24.0, "{ran:?}");
}
