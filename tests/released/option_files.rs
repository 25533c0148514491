//! A volunteer's option file still means what it did.

use crate::stored::{Job, releases, text};

/// The log of a task on the CPU that finds `options` in the file `name`.
fn log_with(name: &str, options: &str) -> String {
    let scratch = Job::named("series-u8")[0].last_task().inputs();
    scratch.write(name, options);
    scratch.run("task --backend cpu -v").ok().stderr
}

#[test]
fn every_stored_word_is_known() {
    for release in releases() {
        // A task survives a word that it does not know, and only warns of it. The one word that
        // was never known shows that such warnings do reach the log.
        let words = text(&release.join("option_words.txt"));
        let log = log_with("pulsefold_cmdline.txt", &format!("{words}-no_such_word"));
        let warnings: Vec<_> = log.lines().filter(|l| l.contains("warning")).collect();
        assert!(
            matches!(warnings[..], [only] if only.contains("-no_such_word")),
            "{log}"
        );
    }
}

#[test]
fn both_file_names_are_read_and_headings_choose_the_device() {
    let options = "-threads 2\n[cpu]\n-threads 5 # a comment\n[gpu]\n-threads 3\n";
    for name in ["pulsefold_cmdline.txt", "ap_cmdline.txt"] {
        let log = log_with(name, options);
        assert!(log.contains("5 threads"), "{name}: {log}");
    }
}
