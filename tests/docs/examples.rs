//! Runs the manual's examples. Each page gets a scratch folder, and its blocks run there in order.
//!
//! - In a `console` block, `sh` runs each line that starts with `$ `. It must succeed and print the
//!   lines below it, with the standard error and the standard output merged. `...` stands for any
//!   text within a line; on a line of its own it stands for any number of lines.
//! - A block marked like `yaml file=config.yml` is saved under that name.
//! - A `python` block must run without an error, with riptide installed.
//!
//! Commands that cannot run here, such as `install`, belong in an `sh` block.

use std::path::Path;
use std::process::Command;

use crate::assert_none;
use crate::common::{PROGRAM, Ran, Scratch, installed};
use crate::markdown::{Page, manual};

const WILDCARD: &str = "...";

#[test]
fn every_example_prints_what_it_shows() {
    let pages = manual();
    let blocks = pages.iter().flat_map(|page| &page.blocks);
    assert!(blocks.filter(|block| block.info == "console").count() >= 5);
    let complaints: Vec<String> = std::thread::scope(|scope| {
        let runs: Vec<_> = (pages.iter())
            .map(|page| scope.spawn(|| run_page(page)))
            .collect();
        let outcomes = runs.into_iter().map(|run| run.join().unwrap());
        outcomes.filter_map(Result::err).collect()
    });
    assert_none(&complaints);
}

/// Stops at the first example that is wrong, since later ones may need its files.
fn run_page(page: &Page) -> Result<(), String> {
    let scratch = Scratch::new();
    for block in &page.blocks {
        let outcome = match block.info.split_once(" file=") {
            Some((_, name)) => {
                scratch.write(name, &block.text);
                Ok(())
            }
            None if block.info == "console" => run_session(&scratch, &block.text),
            None if block.info == "python" => run_python(&scratch, &block.text),
            None => Ok(()),
        };
        outcome.map_err(|complaint| format!("{}: {complaint}", page.name))?;
    }
    Ok(())
}

fn run_session(scratch: &Scratch, session: &str) -> Result<(), String> {
    let session = session
        .strip_prefix("$ ")
        .ok_or("a console block must start with `$ `")?;
    for step in session.split("\n$ ") {
        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
        let ran = Ran::from(shell(scratch).arg(format!("exec 2>&1; {command}")));
        if ran.code != Some(0) || !output_matches(shown, &ran.stdout) {
            return Err(format!(
                "`{command}` is shown to print\n{}\nbut ended with {:?} and printed\n{}",
                shown.trim_end(),
                ran.code,
                ran.stdout
            ));
        }
    }
    Ok(())
}

/// A shell that has the program on its `PATH`, and that stops at the first command that fails.
fn shell(scratch: &Scratch) -> Command {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let ours = Path::new(PROGRAM).parent().unwrap().to_owned();
    let folders = [ours].into_iter().chain(std::env::split_paths(&path));
    // With no OpenCL driver listed, the output is the same on a computer that has a GPU.
    let no_drivers = scratch.path(".vendors");
    std::fs::create_dir_all(&no_drivers).unwrap();
    let mut shell = Command::new("sh");
    shell
        .arg("-ec")
        .current_dir(scratch.dir())
        .env("PATH", std::env::join_paths(folders).unwrap())
        .env("LC_ALL", "C")
        .env("OCL_ICD_VENDORS", no_drivers)
        .env_remove("OCL_ICD_FILENAMES")
        .env("PULSEFOLD_CACHE_DIR", scratch.path(".cache"));
    shell
}

fn run_python(scratch: &Scratch, program: &str) -> Result<(), String> {
    let Some(python) = installed("venv/bin/python") else {
        return Ok(());
    };
    let mut python = Command::new(python);
    let ran = Ran::from(python.args(["-c", program]).current_dir(scratch.dir()));
    match ran.code {
        Some(0) => Ok(()),
        _ => Err(format!("this failed:\n{program}{}", ran.stderr)),
    }
}

fn output_matches(shown: &str, printed: &str) -> bool {
    let shown: Vec<&str> = shown.lines().collect();
    let printed: Vec<&str> = printed.lines().collect();
    lines_match(&shown, &printed)
}

fn lines_match(shown: &[&str], printed: &[&str]) -> bool {
    match (shown, printed) {
        ([], []) => true,
        ([WILDCARD, rest @ ..], _) => {
            (0..=printed.len()).any(|skipped| lines_match(rest, &printed[skipped..]))
        }
        ([pattern, shown @ ..], [line, printed @ ..]) => {
            line_matches(pattern, line) && lines_match(shown, printed)
        }
        _ => false,
    }
}

fn line_matches(pattern: &str, line: &str) -> bool {
    let Some((start, rest)) = pattern.split_once(WILDCARD) else {
        return pattern == line;
    };
    line.strip_prefix(start).is_some_and(|line| {
        let mut tails = (0..=line.len()).filter_map(|skipped| line.get(skipped..));
        tails.any(|tail| line_matches(rest, tail))
    })
}

#[test]
fn a_wrong_example_is_noticed() {
    let run = |session: &str| {
        let text = format!("```console\n{session}\n```\n");
        run_page(&Page::parse("a.md", &text))
    };
    for right in [
        "$ echo 1.5 s\n... s",
        "$ seq 4\n1\n...\n4\n...",
        "$ echo a > file\n$ cat file >&2\na",
    ] {
        assert_eq!(run(right), Ok(()));
    }
    for wrong in [
        "$ echo 23.1\n23.2",
        "$ echo 1.5 ms\n... s",
        "$ echo not shown",
        "$ true\nnot printed",
        "$ seq 4\n...\n3",
        "$ false\n...",
        "$ for code in 1 0; do (exit $code); done",
        "no command",
    ] {
        assert!(run(wrong).is_err(), "{wrong}");
    }
}
