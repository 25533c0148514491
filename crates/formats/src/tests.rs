//! The text formats, as other programs write them and as Windows saves them.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use pulsefold_support::text;

use crate::{presto, rffa, zaplist};

/// The folder of pulsar data. Without it a test is skipped visibly, and fails in CI.
fn data() -> Option<PathBuf> {
    let folder =
        std::env::var_os("PULSEFOLD_TEST_DATA").map(|root| Path::new(&root).join("pulsar"));
    let folder = folder.filter(|folder| folder.exists());
    if folder.is_none() {
        assert!(
            std::env::var_os("CI").is_none(),
            "CI lacks PULSEFOLD_TEST_DATA"
        );
        let _ = writeln!(
            std::io::stderr(),
            "SKIPPED a reader test: needs PULSEFOLD_TEST_DATA"
        );
    }
    folder
}

#[test]
fn older_labels_and_real_zap_lists_are_read() {
    let Some(data) = data() else { return };
    let read = |name| text::read(&data.join(name)).unwrap();
    let inf = presto::parse(&read("formats/1937_DM71.02_zerodm.inf")).unwrap();
    assert_eq!(
        (inf.nsamples, inf.tsamp, inf.dm),
        (471040, 8.192e-5, Some(71.02))
    );
    assert_eq!(inf.band, Some((720.048828125, 920.048828125)));
    let birds = zaplist::parse(&read("real/Lband.birds")).unwrap().bands;
    assert_eq!(
        (birds.len(), birds[3].low, birds[3].high),
        (4, 119.95, 120.05)
    );
    let list = read("formats/47tuc.zaplist");
    assert_eq!(
        zaplist::parse(&list).unwrap().bands.len(),
        list.split_whitespace().count() / 2
    );
}

/// `original` as it is read once it has been saved in Windows-1252.
fn through_windows_1252(original: &str) -> String {
    let byte = |letter| match letter {
        '\u{2013}' => 0x96,
        '\u{2018}' => 0x91,
        '\u{2019}' => 0x92,
        other => u8::try_from(other).unwrap(),
    };
    text::plain(&text::decode(
        &original.chars().map(byte).collect::<Vec<_>>(),
    ))
}

/// Replaces each dash, space and quote of `good` in turn with its typographic form, in
/// Windows-1252. The file must mean the same, or be refused with the number of that line.
fn assert_never_misread<T: PartialEq + std::fmt::Debug>(good: &str, parse: fn(&str) -> Result<T>) {
    let expected = parse(good).unwrap();
    for (at, plain) in good.match_indices(['-', ' ', '\'']) {
        let typographic = match plain {
            "-" => "\u{2013}",
            " " => "\u{a0}",
            _ => "\u{2019}",
        };
        let changed = [&good[..at], typographic, &good[at + 1..]].concat();
        match parse(&through_windows_1252(&changed)) {
            Ok(found) => assert_eq!(found, expected, "{changed}"),
            Err(error) => {
                let (error, line) = (format!("{error:#}"), good[..=at].lines().count());
                let named = [':', ' '].map(|end| format!("line {line}{end}"));
                assert!(
                    named.iter().any(|start| error.starts_with(start)),
                    "{error}"
                );
                assert!(error.contains("save the file as UTF-8"), "{error}");
            }
        }
    }
}

#[test]
fn an_inf_in_windows_1252_is_never_misread() {
    let good = presto::simulated_inf("x", 1000, 1e-3, -2.5, (1200.0, 1264.0), 64);
    let good = good.replace("(dd:mm:ss.ssss)  =  00", "(dd:mm:ss.ssss)  =  -08");
    assert_eq!(presto::parse(&good).unwrap().position, Some((0.0, -8.0)));
    assert_never_misread(&good, |inf| {
        let mut inf = presto::parse(inf)?;
        (inf.source_name, inf.telescope) = (None, None);
        Ok(inf)
    });
    let named = through_windows_1252(&good.replace("Unknown", "Nançay"));
    let telescope = presto::parse(&named).unwrap().telescope;
    assert_eq!(telescope.as_deref(), Some("Nan\u{fffd}ay"));
}

#[test]
fn a_zap_list_in_windows_1252_is_never_misread() {
    assert_never_misread("# l'été - 2\n50 1e-1 2 # a b\nB 7 0.5\n", zaplist::parse);
}

#[test]
fn a_configuration_in_windows_1252_is_never_misread() {
    let good = "# l'été\ndmselect: {min: -5, max: 9} # a - b\ndata:\n  format: 'presto'\nranges:\n  \
        - {name: a, ffa_search: {period_min: 1e-1, period_max: 2, bins_min: 8, bins_max: 9}}\n";
    assert_never_misread(good, rffa::parse);
    for (name, expected) in [("\u{2018}a\u{2019}", "a"), ("très", "tr\u{fffd}s")] {
        let named = through_windows_1252(&good.replace("name: a", &format!("name: {name}")));
        assert_eq!(rffa::parse(&named).unwrap().ranges[0].name, expected);
    }
}
