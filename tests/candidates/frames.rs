//! Barycentric periods, and the labels of known pulsars.

use crate::common::{Scratch, data};
use crate::{candidates, table};

/// Values from the ATNF Pulsar Catalogue (Manchester et al. 2005), set out as `psrcat` does.
const CATALOGUE: &str = "\
# NAME RAJ DECJ F0 F1 PEPOCH DM
1 B0626+24 06:29:05.7273 +24:15:41.546 2.098095022707 -8.78519e-15 49438 84.176
2 B1508+55 15:09:25.6298 +55:31:32.394 1.351932457770 -9.13534e-15 49904 19.6191
3 B1804-08 18:07:38.025 -08:47:43.27 6.107714243738 -1.074334e-15 48244 112.3802
";
const SEARCH: &str = "search --backend cpu --science 2 --Pmin 0.5 --Pmax 1 --bmin 64 --bmax 70";

/// The period that [`CATALOGUE`] gives the pulsar `name` at `mjd`.
fn period_at(name: &str, mjd: f64) -> f64 {
    let line = CATALOGUE.lines().find(|line| line.contains(name)).unwrap();
    let words = line.split(' ').skip(4);
    let values = Vec::from_iter(words.map(|word| word.parse::<f64>().unwrap()));
    1.0 / (values[0] + values[1] * (mjd - values[2]) * 86_400.0)
}

#[test]
fn real_pulsars_have_the_catalogues_periods_and_names() {
    for (file, periods, name, site) in [
        ("GBT_J1807-0847.inf", "0.1 --Pmax 0.2", "B1804-08", "GBT"),
        (
            "lovell_B0626+24.tim",
            "0.4 --Pmax 0.6",
            "B0626+24",
            "Jodrell",
        ),
        (
            "lovell_B1508+55.tim",
            "0.6 --Pmax 0.8",
            "B1508+55",
            "Jodrell",
        ),
    ] {
        let Some(file) = data(&format!("pulsar/real/{file}")) else {
            return;
        };
        let scratch = Scratch::new();
        scratch.write("psrcat.txt", CATALOGUE);
        let options = "--science 2 --backend cpu --fold 1 --catalogue psrcat.txt --out run";
        let line = format!("search {options} --Pmin {periods}");
        let ran = scratch.run_on(&line, file).ok().says(site);
        assert_eq!(table(&ran)[0].text("known"), name);
        let found = &candidates(&scratch, "run")[0];
        let labels = ["frame", "site", "known", "known_num"].map(|column| found.text(column));
        assert_eq!(labels, ["topocentric", site, name, "1"]);
        let expected = period_at(name, found.get("epoch_bary"));
        found.near("period_bary", expected, 3.0 * found.get("period_err"));
    }
}

fn observed(name: &str) -> Scratch {
    let scratch = Scratch::new();
    let pulsar = "--nsamples 16384 --tsamp 0.004 --period 0.7 --snr 40 --dm 30";
    scratch.run(&format!("simulate {name} {pulsar}")).ok();
    scratch
}

#[test]
fn a_position_and_a_site_change_only_what_is_reported() {
    let scratch = observed("a.tim");
    let search = |options: &str, note: &str| {
        let line = format!("{SEARCH} a.tim --out run {options}");
        scratch.run(&line).ok().says(note);
        (
            candidates(&scratch, "run").remove(0),
            scratch.read("run/result"),
        )
    };
    let (plain, result) = search("", "the header has no position");
    assert_eq!(plain.text("period_bary"), "");
    plain.near("epoch", 60_000.0 + 32.768 / 86_400.0, 1e-8);

    let shift = |options: &str, note: &str| {
        let (found, own) = search(options, note);
        assert!(own == result && found.text("period_fit") == plain.text("period_fit"));
        found.get("period_bary") / found.get("period_fit") - 1.0
    };
    // On this date in February the Earth heads for this point of the ecliptic, at 30.1 km/s.
    let centre = shift("--position 244,-21.3", "the Earth's centre");
    assert!((centre - 1.004e-4).abs() < 3e-7, "{centre}");
    let opposite = shift("--position 04:16:00,+21:18:00", "the Earth's centre");
    assert!((centre + opposite).abs() < 1e-11, "{opposite}");
    let named = shift("--position 244,-21.3 --telescope meerkat", "site MeerKAT");
    assert!((5e-7..1.4e-6).contains(&(named - centre).abs()), "{named}");
    let typed = "--position 244,-21.3 --telescope 5109360,2006853,-3238948";
    assert_eq!(shift(typed, "site ITRF"), named);
    assert_eq!(shift("--frame barycentric", "are barycentric"), 0.0);
}

#[test]
fn barycentred_samples_keep_their_period_through_a_split() {
    let scratch = observed("a.inf");
    let options = "a.inf --position 244,-21.3 --Pmin 0.5 --Pmax 1";
    scratch
        .run(&format!("split {options} --tasks 1 --out work"))
        .ok();
    let task = scratch
        .path("work/tasks")
        .read_dir()
        .unwrap()
        .next()
        .unwrap();
    let mut compute = scratch.command("task --backend cpu");
    crate::Ran::from(compute.current_dir(task.unwrap().path())).ok();
    scratch.run("merge work --out run").ok();
    let found = &candidates(&scratch, "run")[0];
    assert_eq!(
        [found.text("frame"), found.text("site")],
        ["barycentric", ""]
    );
    assert_eq!(found.text("period_bary"), found.text("period_fit"));
    assert_eq!(found.text("epoch_bary"), found.text("epoch"));

    // The position that `split` was given still holds.
    scratch.run("sift run --frame topocentric").ok();
    let again = &candidates(&scratch, "run")[0];
    again.near("period_bary", found.get("period_fit") * 1.000_100_4, 1e-6);
}

#[test]
fn a_harmonic_of_a_known_pulsar_is_labelled_and_kept() {
    let scratch = observed("a.inf");
    let list =
        "NAME;RAJ;DECJ;P0;DM\n=J1<b>;05:00;+10:00;1.400000;30\nJ2;17:00;-10:00;0.700000;30\n";
    scratch.write("list.txt", list);
    let line = format!("{SEARCH} a.inf --catalogue list.txt --out run --position");
    let ran = scratch.run(&format!("{line} 05:00:30,10:05:00")).ok();
    assert_eq!(table(&ran)[0].text("known"), "=J1<b>(2/1)");
    let found = &candidates(&scratch, "run")[0];
    let labels = ["known", "known_num", "known_denom"].map(|column| found.text(column));
    assert_eq!(labels, ["'=J1<b>", "2", "1"]);
    assert!(!scratch.text("run/report.html").contains("J1<b>"));

    scratch.run(&format!("{line} 11:00:00,10:00:00")).ok();
    assert_eq!(candidates(&scratch, "run")[0].text("known"), "");
}

#[test]
fn wrong_labels_are_refused_before_the_search() {
    let scratch = observed("a.tim");
    scratch.write("bare.txt", "1 B0100+10 2.5 12.5\n");
    for (options, code, cause) in [
        ("--telescope Palomar", 2, "not a known telescope"),
        ("--telescope 882,-4924,3943", 2, "in metres"),
        ("--position 25:00:00,10:00:00", 2, "no position on the sky"),
        ("--position 05:00:00,10", 2, "or both in degrees"),
        ("--catalogue missing.txt", 1, "missing.txt"),
        ("--catalogue bare.txt", 1, "keep the headings"),
    ] {
        let line = format!("{SEARCH} a.tim --out run {options}");
        scratch.run(&line).fails(code, cause);
        assert!(!scratch.path("run").exists());
    }
}
