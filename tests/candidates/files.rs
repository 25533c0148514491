//! The files that a search writes into its `--out` folder.

use crate::common::{Ran, Scratch};
use crate::{assert_same_files, contents, csv_rows, table};

const SIZE: &str = "--nsamples 16384 --tsamp 0.004";
const SEARCH: &str = "search --backend cpu --Pmin 0.26 --Pmax 2 --bmin 64 --bmax 70";

#[test]
fn every_file_is_the_same_for_any_thread_count_and_path() {
    let scratch = Scratch::new();
    let pulsars = "--period 0.7,1.13 --snr 40,20 --dm 30,70 --nchans 48";
    scratch
        .run(&format!("simulate a.fil {SIZE} {pulsars}"))
        .ok();
    scratch.write("b.fil", scratch.read("a.fil"));
    let search = format!("{SEARCH} --dm 0:100:10 --acc=-2000:2000:2000");
    let one = scratch
        .run(&format!("{search} a.fil --threads 1 --out one"))
        .ok();
    let five = scratch
        .run(&format!("{search} b.fil --threads 5 --out five"))
        .ok();
    assert_eq!(one.stdout, five.stdout);
    assert_eq!(
        one.stdout,
        scratch.run(&format!("{search} a.fil")).ok().stdout
    );
    assert!(scratch.path("one/candidate_0001.png").exists());
    assert_same_files(&scratch, "one", "five");
}

#[test]
fn a_second_run_leaves_no_stale_candidate() {
    let scratch = Scratch::new();
    scratch
        .run(&format!(
            "simulate two.tim {SIZE} --period 0.7,1.13 --snr 30"
        ))
        .ok();
    scratch
        .run(&format!("simulate noise.tim {SIZE} --snr 0"))
        .ok();
    assert_eq!(
        table(&scratch.run(&format!("{SEARCH} two.tim --out run")).ok()).len(),
        2
    );
    scratch.write("run/candidate_0001_notes.png", "the user's");
    let ran = scratch.run(&format!("{SEARCH} noise.tim --out run")).ok();
    assert_eq!(ran.stdout, "No peaks found above S/N = 7.00\n");
    let left: Vec<String> = contents(&scratch, "run").into_keys().collect();
    let expected = "candidate_0001_notes.png candidates.csv clusters.csv job.xml peaks.csv report.html result run.json";
    assert_eq!(left.join(" "), expected);
    for (file, riptides) in [
        ("peaks", "period,freq,dm,width,ducy,snr,"),
        ("candidates", "period,freq,dm,width,ducy,snr,"),
        (
            "clusters",
            "rank,period,dm,snr,ducy,freq,npeaks,hfrac_num,hfrac_denom,fundamental_rank,",
        ),
    ] {
        let text = scratch.text(&format!("run/{file}.csv"));
        assert!(
            text.starts_with(riptides) && text.lines().count() == 1,
            "{text}"
        );
    }
}

#[test]
fn a_source_name_stays_text() {
    let scratch = Scratch::new();
    let name = "=1+1,\"</title><script>alert('é')</script>&amp;";
    scratch
        .run_on(
            &format!("simulate a.tim {SIZE} --period 0.7 --source-name"),
            name,
        )
        .ok();
    Ran::from(&mut scratch.command(&format!("{SEARCH} a.tim --out run"))).ok();
    let rows = csv_rows(&scratch.text("run/candidates.csv"));
    assert_eq!(rows[0].0["source"], format!("'{name}"));
    let page = scratch.text("run/report.html");
    let shown = "<h1>=1+1,&#34;&#60;/title&#62;&#60;script&#62;alert(&#39;é&#39;)&#60;/script&#62;&#38;amp;</h1>";
    assert!(page.contains(shown));
    // The only script is the page's own, and the policy allows no other.
    assert_eq!(page.matches("<script").count(), 1);
    assert!(page.contains("default-src 'none';") && page.contains("script-src 'sha256-"));
    assert!(!page.contains("unsafe-"));
    assert_eq!(
        page.matches("</title>").count(),
        page.matches("<title>").count()
    );
    // The page is self-contained: it fetches nothing, and every hyperlink stays within it.
    for attribute in ["src=\"", "href=\""] {
        let mut targets = page.split(attribute).skip(1);
        assert!(targets.all(|target| target.starts_with("data:") || target.starts_with('#')));
    }
    let json = scratch.text("run/candidate_0000.json");
    let parsed: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert!(json.is_ascii());
    assert_eq!(parsed["tsmeta"]["source_name"], name);
}
