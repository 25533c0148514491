//! Damaged files of every format, read by a process whose memory is capped.
//!
//! `PULSEFOLD_FUZZ_ROUNDS` sets the number of damaged copies of each file.

use std::process::Command;

use anyhow::Result;
use pulsefold_core::WorkUnit;
use pulsefold_core::job::Input;

use super::fixtures::{Dice, Fits, Sigproc, config, floats, inf, mask};
use super::{Folder, samples, with_threads};
use crate::Request;

const MEMORY_CAP: u64 = 256 << 20;
const IN_CHILD: &str = "PULSEFOLD_FUZZ_CHILD";

/// A copy of `good` with one to three changes within its first `reach` bytes, or cut short.
fn damage(good: &[u8], reach: usize, dice: &mut Dice) -> Vec<u8> {
    const INTS: [i32; 8] = [0, 1, -1, 3, 65536, 1 << 30, i32::MAX, i32::MIN];
    const REALS: [f64; 7] = [0.0, -1.0, 1e-300, 1e-7, 1e300, f64::NAN, f64::INFINITY];
    const WORDS: [&str; 14] = [
        "0",
        "1",
        "-1",
        "2",
        "1e-300",
        "1e-7",
        "1e300",
        "nan",
        ".inf",
        "65536",
        "4294967295",
        "99999999999999999999",
        "[&a [*a]]",
        "'",
    ];
    let mut bytes = good.to_vec();
    if dice.below(8) == 0 {
        bytes.truncate(
            dice.below(good.len())
                .min(dice.below(2 * reach.min(good.len()))),
        );
        return bytes;
    }
    for _ in 0..=dice.below(3) {
        let mut at = dice.below(reach.min(bytes.len()).max(1));
        let mut replaced = None;
        let patch: Vec<u8> = match dice.below(7) {
            0 => vec![dice.below(256) as u8],
            1 => INTS[dice.below(INTS.len())].to_le_bytes().into(),
            2 => REALS[dice.below(REALS.len())].to_le_bytes().into(),
            3 => {
                replaced = Some(dice.below(20));
                good[dice.below(good.len())..]
                    .iter()
                    .take(dice.below(20))
                    .copied()
                    .collect()
            }
            kind => {
                // The value of the next keyword: binary after a name, or else digits.
                let rest = bytes[at..].iter();
                if kind == 4 {
                    at += rest.take_while(|byte| byte.is_ascii_lowercase()).count();
                    match dice.below(2) {
                        0 => INTS[dice.below(INTS.len())].to_le_bytes().into(),
                        _ => REALS[dice.below(REALS.len())].to_le_bytes().into(),
                    }
                } else {
                    at += rest.take_while(|byte| !byte.is_ascii_digit()).count();
                    let digits = bytes[at..]
                        .iter()
                        .take_while(|byte| b"0123456789.".contains(byte))
                        .count();
                    // FITS cards must keep their length.
                    replaced = (!good.starts_with(b"SIMPLE")).then_some(digits);
                    format!("{:digits$}", WORDS[dice.below(WORDS.len())]).into()
                }
            }
        };
        let end = bytes.len().min(at + replaced.unwrap_or(patch.len()));
        bytes.splice(at..end, patch);
    }
    bytes
}

/// Does everything that a search does with its input.
fn read_all(folder: &Folder, request: &Request) -> Result<()> {
    let (job, data) = folder.load(request)?;
    match &job.input {
        Input::Series(_) => drop(samples(&job, &data, 0)),
        Input::Filterbank(filterbank) => data
            .channels(&job)
            .unwrap()
            .read(
                filterbank.freqs.len() - 1,
                0,
                &mut vec![0; filterbank.nsamples],
            )
            .unwrap(),
    }
    let unit = WorkUnit::whole(job);
    assert_eq!(WorkUnit::from_xml(unit.to_xml().as_bytes()).unwrap(), unit);
    Ok(())
}

/// Checks that `read` accepts `good`, and that each damaged copy is accepted or gets a readable
/// error.
fn fuzz(name: &str, good: &[u8], reach: usize, read: impl Fn(&[u8]) -> Result<()>) {
    read(good).unwrap();
    let rounds =
        std::env::var("PULSEFOLD_FUZZ_ROUNDS").map_or(600, |rounds| rounds.parse().unwrap());
    let mut refused = 0;
    for seed in 1..=rounds {
        println!("{name} {seed}");
        let mut dice = Dice(u64::wrapping_mul(seed, 0x9e37_79b9_7f4a_7c15));
        if let Err(error) = read(&damage(good, reach, &mut dice)) {
            let message = format!("{error:#}");
            assert!(
                (15..1500).contains(&message.len()) && !message.contains("fill whole buffer"),
                "{message}"
            );
            refused += 1;
        }
    }
    assert!(
        refused > rounds / 10 && refused < rounds,
        "{name}: {refused} refused"
    );
}

fn fuzz_every_format() {
    let (folder, mut dice) = (Folder::new(), Dice(5));
    let series = floats(&[(); 1024].map(|()| dice.noise()));
    let bytes = [(); 8 * 256].map(|()| dice.below(200) as u8);
    let (tim, fil) = (
        Sigproc::tim(1e-3).file(&series),
        Sigproc::fil(8).raw("signed", &[1]).file(&bytes),
    );
    let adapting = |file: &[u8]| Request {
        files: vec![folder.write("a", file)],
        acc: Some("-9:9".parse().unwrap()),
        ..Request::default()
    };
    let alone = |file: &[u8]| read_all(&folder, &adapting(file));
    fuzz("tim", &tim, 220, alone);
    fuzz("fil", &fil, 240, alone);
    fuzz(
        "table",
        &Sigproc::fil(4)
            .int("nifs", 2)
            .table(&[900.0, 800.0, 700.0, 600.0])
            .file(&bytes),
        340,
        alone,
    );
    let mut fits = Fits::new(4, (2, "AABB"), 4, &bytes);
    fits.rows.remove(2);
    fits.cards.extend([("NSTOT", "440"), ("ZERO_OFF", "7.5")]);
    fuzz("fits", &fits.file(), 7000, alone);
    let second = Sigproc::fil(8)
        .real("tstart", 60000.0 + 0.3 / 86400.0)
        .file(&bytes);
    fuzz("second file", &second, 230, |file| {
        read_all(&folder, &folder.request(&[fil.clone(), file.to_vec()]))
    });
    folder.write("a.dat", &series);
    fuzz(
        "inf",
        inf(1024, 1e-3, &[(0, 99), (200, 999), (1023, 1023)]).as_bytes(),
        usize::MAX,
        |file| {
            read_all(
                &folder,
                &Request {
                    files: vec![folder.write("a.inf", file)],
                    ..Request::default()
                },
            )
        },
    );
    let with = |data: &[u8], change: &dyn Fn(&mut Request)| {
        let mut request = adapting(data);
        change(&mut request);
        read_all(&folder, &request)
    };
    let intervals = [vec![1, 2], (0..8).collect(), vec![], vec![7]];
    fuzz(
        "mask",
        &mask(8, 64, &[0], &[2], &intervals),
        usize::MAX,
        |file| {
            with(&fil, &|request| {
                request.preparation.mask = Some(folder.write("side", file))
            })
        },
    );
    fuzz(
        "zap",
        b"# RFI\n50.0 0.1 3 1 0\nB 7 0.5\nP 0531+21 2\n",
        usize::MAX,
        |file| {
            with(&tim, &|request| {
                request.zap = vec![folder.write("side", file)]
            })
        },
    );
    let long = Sigproc::fil(8).file(&bytes.repeat(6));
    let yaml = config(
        "dmselect: {min: 0, max: 20, dmsinb_max: 45}\ndereddening: {rmed_width: 1, rmed_minpts: 11}",
    );
    fuzz("yaml", yaml.as_bytes(), usize::MAX, |file| {
        with(&long, &|request| {
            request.config = Some(folder.write("side", file))
        })
    });
    let padded = inf(1024, 1e-3, &[(0, 99), (200, 1023)]).replace("x=y", "<&'\u{e9}\u{1f52d}");
    let nameless = Sigproc::tim(1e-3)
        .without("source_name")
        .without("src_dej")
        .without("tstart")
        .file(&series);
    for files in [
        vec![folder.write("a.inf", padded), folder.write("b", &nameless)],
        vec![folder.write("c", &fil)],
    ] {
        let request = Request {
            files,
            acc: Some("-9:9:6".parse().unwrap()),
            zap: vec![folder.write("side", "50 0.2")],
            ..folder.request(&[])
        };
        let xml = WorkUnit::whole(folder.load(&request).unwrap().0).to_xml();
        fuzz("work unit", xml.as_bytes(), usize::MAX, |file| {
            WorkUnit::from_xml(file).map(drop)
        });
    }
}

#[test]
fn damaged_files_give_only_errors() {
    if std::env::var_os(IN_CHILD).is_some() {
        let cap = libc::rlimit {
            rlim_cur: MEMORY_CAP,
            rlim_max: MEMORY_CAP,
        };
        // SAFETY: `cap` is a valid limit that outlives the call.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_DATA, &cap) }, 0);
        with_threads(1, fuzz_every_format);
        // This fails if any of that work left the caller's pool and started the global one.
        return rayon::ThreadPoolBuilder::new()
            .num_threads(1)
            .build_global()
            .unwrap();
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args([
            "--exact",
            "--nocapture",
            "tests::fuzz::damaged_files_give_only_errors",
        ])
        .env(IN_CHILD, "1")
        .output()
        .unwrap();
    let (stdout, stderr) = (
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr),
    );
    let last: Vec<&str> = stdout.lines().rev().take(12).collect();
    assert!(
        output.status.success() && stdout.contains("1 passed"),
        "{}: {last:#?}\n{stderr}",
        output.status
    );
}
