//! Every command and flag that the manual names is in the program's help.

use std::collections::{BTreeMap, BTreeSet};

use crate::assert_none;
use crate::common::Scratch;
use crate::markdown::manual;

/// The flags in each command's help, by its words, such as `campaign add`. The empty name stands for
/// the program's own help.
struct Help(BTreeMap<String, BTreeSet<String>>);

impl Help {
    fn read() -> Help {
        let scratch = Scratch::new();
        let (mut all, mut unread) = (BTreeMap::new(), vec![String::new()]);
        while let Some(name) = unread.pop() {
            let help = scratch.run(&format!("{name} --help")).ok().stdout;
            let listing = help.lines().skip_while(|line| *line != "Commands:");
            let commands = (listing.skip(1).take_while(|line| !line.is_empty()))
                // A description that is wrapped continues with a deeper indent.
                .filter(|line| !line.starts_with("   "))
                .filter_map(|line| line.split_whitespace().next())
                .filter(|command| *command != "help");
            unread.extend(commands.map(|command| format!("{name} {command}").trim().to_owned()));
            let words = help.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c));
            all.insert(name, words.filter_map(flag).map(str::to_owned).collect());
        }
        Help(all)
    }

    /// What is wrong with the words that follow the program's name.
    fn check(&self, arguments: &[&str]) -> Vec<String> {
        let mut words = arguments.iter().filter(|word| !word.starts_with('-'));
        let first = words.next().filter(|word| **word != "COMMAND");
        let mut command = first.unwrap_or(&"").to_string();
        if self
            .0
            .keys()
            .any(|name| name.starts_with(&format!("{command} ")))
        {
            command.extend(words.next().map(|second| format!(" {second}")));
        }
        let Some(known) = self.0.get(&command) else {
            return vec![format!("there is no command {command}")];
        };
        let flags = arguments.iter().copied().filter_map(flag);
        flags
            .filter(|flag| !known.contains(*flag))
            .map(|flag| format!("`pulsefold {command}` has no {flag}"))
            .collect()
    }

    /// What is wrong with each use of the program in a shell line.
    fn check_line(&self, line: &str) -> Vec<String> {
        let mut complaints = Vec::new();
        for command in line.split([';', '|', '&', '>', '(', ')']) {
            let words = command.split_whitespace();
            let is_prefix = |word: &&str| ["sudo", "do"].contains(word) || word.contains('=');
            let words: Vec<&str> = words.skip_while(is_prefix).collect();
            if let [program, arguments @ ..] = &words[..]
                && let Some("pulsefold" | "pulsefold.exe") = program.rsplit(['/', '\\']).next()
            {
                complaints.extend(self.check(arguments));
            }
        }
        complaints
    }

    /// The same for text in backticks, which may start at the command or at a long flag.
    fn check_span(&self, span: &str) -> Vec<String> {
        let words: Vec<&str> = span.split_whitespace().collect();
        let first = words.first().copied().unwrap_or_default();
        if self.0.contains_key(first) {
            return self.check(&words);
        }
        if let Some(flag) = flag(first).filter(|flag| flag.starts_with("--"))
            && !self.0.values().any(|known| known.contains(flag))
        {
            return vec![format!("no command has {flag}")];
        }
        self.check_line(span)
    }
}

/// The name of the flag in `word`, if it has one. A negative number is not a flag.
fn flag(word: &str) -> Option<&str> {
    let name = word.strip_prefix('-')?.trim_start_matches('-');
    name.starts_with(char::is_alphabetic)
        .then(|| word.split('=').next().unwrap())
}

#[test]
fn every_command_and_flag_exists() {
    let help = Help::read();
    let mut complaints = Vec::new();
    for page in manual() {
        let lines = page.shell_lines();
        let in_lines = lines.iter().flat_map(|line| help.check_line(line));
        let in_spans = page.code_spans().flat_map(|span| help.check_span(span));
        let all = in_lines.chain(in_spans);
        complaints.extend(all.map(|complaint| format!("{}: {complaint}", page.name)));
    }
    assert_none(&complaints);
}

#[test]
fn a_wrong_command_or_flag_is_noticed() {
    let help = Help::read();
    for wrong in [
        "pulsefold serch a.fil",
        "pulsefold merge --dm 5",
        "pulsefold campaign stats",
        "campaign status --dm 5",
        "sudo ./pulsefold install --dry",
        r".\pulsefold.exe install -x",
        "for t in *; do (cd $t && A=1 pulsefold -q task --out=a); done",
        "search --no-such-flag",
        "--no-such-flag 3",
    ] {
        assert_eq!(help.check_span(wrong).len(), 1, "{wrong}");
    }
    assert_none(&help.check_span("pulsefold -q search a.fil --acc -5:5 | sort --reverse"));
}
