//! Every released command and flag is still accepted, with a value if it took one and without if not.
//!
//! A line of `flags.txt` is a command and a flag, such as `search --zero-dm` or `search --bmin=1`.
//! With `--help` after it, the program reads the flag and then stops without doing any work.

use crate::common::Scratch;
use crate::stored::{releases, text};

fn accepts(scratch: &Scratch, line: &str) -> bool {
    let ran = scratch.run(&format!("{line} --help"));
    ran.code == Some(0) && !ran.stdout.is_empty()
}

#[test]
fn every_stored_flag_is_accepted() {
    let scratch = Scratch::new();
    for release in releases() {
        let lines = text(&release.join("flags.txt"));
        assert!(!lines.is_empty());
        let refused = lines.lines().filter(|line| !accepts(&scratch, line));
        assert_eq!(refused.collect::<Vec<_>>(), [""; 0], "from {release:?}");
    }
}

/// Otherwise the test above would pass whatever became of the flags.
#[test]
fn asking_for_help_does_not_hide_a_wrong_flag() {
    let scratch = Scratch::new();
    for line in [
        "no-such-command",
        "search --no-such-flag",
        "search --zero-dm=1",
        "search --bmin",
        "search --backend=no-such-engine",
        "task -no_such_word",
    ] {
        assert!(!accepts(&scratch, line), "{line}");
    }
}
