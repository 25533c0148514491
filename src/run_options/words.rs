//! Options as volunteers write them: in AstroPulse's spelling, and with mistakes.

use std::ffi::OsString;

use clap::{Arg, Args, Command, FromArgMatches};
use log::LevelFilter;

use super::options::Tuning;

/// AstroPulse's options that mean nothing here, and how many values each takes.
const OBSOLETE: [(&str, usize); 13] = [
    ("unroll", 1),
    ("skip-ffa-precompute", 0),
    ("exit-check", 0),
    ("gpu-lock", 0),
    ("total-gpu-instances-num", 1),
    ("tune", 4),
    ("oclfft-plan", 3),
    ("oclfft-tune-gr", 1),
    ("oclfft-tune-lr", 1),
    ("oclfft-tune-wg", 1),
    ("oclfft-tune-ls", 1),
    ("oclfft-tune-bn", 1),
    ("oclfft-tune-cw", 1),
];

/// The most mistakes that are logged, so that a file which holds no options cannot flood the log.
const MOST_WARNINGS: usize = 8;

/// A hyphen, or what a word processor or a web page makes of one.
fn is_dash(c: char) -> bool {
    matches!(c, '-' | '\u{2010}'..='\u{2015}' | '\u{2212}')
}

/// The name of an option as it is declared, and the value that is joined to it.
fn split(word: &str) -> (String, Option<&str>) {
    let (name, value) = (word.split_once('=')).map_or((word, None), |(n, v)| (n, Some(v)));
    let name = name.trim_start_matches(is_dash).to_lowercase();
    (name.replace(|c| c == '_' || is_dash(c), "-"), value)
}

fn command_of<T: Args>() -> Command {
    let command = Command::new("pulsefold").no_binary_name(true);
    let mut command = T::augment_args(command.args_override_self(true).disable_help_flag(true));
    command.build();
    command
}

fn names(option: &Arg) -> impl Iterator<Item = &str> {
    let aliases = option.get_all_aliases().unwrap_or_default();
    option.get_long().into_iter().chain(aliases)
}

fn find<'a>(command: &'a Command, name: &str) -> Option<&'a Arg> {
    (command.get_arguments()).find(|option| names(option).any(|known| known == name))
}

fn obsolete_values(name: &str) -> Option<usize> {
    let entry = OBSOLETE.iter().find(|(known, _)| *known == name);
    entry.map(|(_, values)| *values)
}

/// Gives the tuning options on a command line their declared spelling. Returns the line, and the
/// obsolete options that were taken out of it.
pub fn respell(line: Vec<OsString>) -> (Vec<OsString>, Vec<String>) {
    let tuning = command_of::<Tuning>();
    let (mut respelt, mut dropped) = (Vec::new(), Vec::new());
    let mut line = line.into_iter().peekable();
    while let Some(word) = line.next_if(|word| word != "--") {
        let text = word.to_str().filter(|text| text.starts_with(is_dash));
        let (name, value) = split(text.unwrap_or_default());
        if find(&tuning, &name).is_some() {
            let value = value.map(|value| format!("={value}")).unwrap_or_default();
            respelt.push(format!("--{name}{value}").into());
        } else if let Some(values) = obsolete_values(&name) {
            for _ in 0..values {
                line.next_if(|next| next.to_str().is_some_and(|n| n.parse::<u32>().is_ok()));
            }
            dropped.extend(text.map(str::to_owned));
        } else if word == "-v"
            && let Some(level) = line.next_if(is_level)
        {
            respelt.extend(match level.to_str() {
                Some("0") => Some("-q".into()),
                Some("1") => None,
                _ => Some(word),
            });
        } else {
            respelt.push(word);
        }
    }
    respelt.extend(line);
    (respelt, dropped)
}

/// Whether this word after `-v` is one of AstroPulse's log levels, rather than a file.
fn is_level(word: &OsString) -> bool {
    matches!(word.as_encoded_bytes(), [b'0'..=b'9']) && !std::path::Path::new(word).exists()
}

/// Logs the AstroPulse options that were ignored.
pub fn note_obsolete(options: &[String], origin: &str) {
    if !options.is_empty() {
        let options = options.join(" ");
        log::info!("{origin}: AstroPulse options with no meaning here: {options:.200}");
    }
}

/// Sets how much is logged. Verbosity 0 shows errors, warnings and notes.
pub fn set_verbosity(verbosity: i32) {
    log::set_max_level(match verbosity {
        ..=-2 => LevelFilter::Error,
        -1 => LevelFilter::Warn,
        0 => LevelFilter::Info,
        1 => LevelFilter::Debug,
        2.. => LevelFilter::Trace,
    });
}

/// Reads what it can of `words`, which come from `origin`, and warns of the rest. If they hold `-v`
/// or `-q`, `on_verbosity` is told before anything is logged.
pub fn read_leniently<T: Args + FromArgMatches + Default>(
    words: &[String],
    origin: &str,
    on_verbosity: impl FnOnce(i32),
) -> T {
    let sorted = sort_out(&command_of::<T>(), words);
    if let Some(verbosity) = sorted.verbosity {
        on_verbosity(verbosity);
    }
    note_obsolete(&sorted.obsolete, origin);
    for mistake in sorted.mistakes.iter().take(MOST_WARNINGS) {
        log::warn!("{origin}: ignoring {mistake}");
    }
    if let Some(more @ 1..) = sorted.mistakes.len().checked_sub(MOST_WARNINGS) {
        log::warn!("{origin}: ignoring {more} more");
    }
    let matches = command_of::<T>().try_get_matches_from(sorted.sound);
    (matches.and_then(|matches| T::from_arg_matches(&matches))).unwrap_or_else(|error| {
        log::warn!("{origin}: ignoring it all: {}", error.kind());
        T::default()
    })
}

/// Some words, sorted into what can be used and what cannot.
#[derive(Debug, Default, PartialEq)]
struct Sorted {
    /// Options in their declared spelling, each with a good value.
    sound: Vec<String>,
    obsolete: Vec<String>,
    /// What was left out, and why.
    mistakes: Vec<String>,
    verbosity: Option<i32>,
}

fn sort_out(command: &Command, words: &[String]) -> Sorted {
    let is_number = |word: &str| {
        let digits = word.trim_start_matches(is_dash);
        digits.starts_with(|c: char| c.is_ascii_digit())
    };
    let mut sorted = Sorted::default();
    let mut words = words.iter().filter(|word| *word != "=").peekable();
    while let Some(word) = words.next() {
        let (name, joined) = split(word);
        let joined = joined.filter(|value| !value.is_empty());
        let shown = format!("{:.40}", word.replace(char::is_control, "?"));
        if let Some(option) = find(command, &name) {
            let is_value = |next: &&String| is_number(next) || !next.starts_with(is_dash);
            let value = match option.get_action().takes_values() {
                true => joined.or_else(|| words.next_if(is_value).map(String::as_str)),
                false => joined,
            };
            let spelt = value.map_or(format!("--{name}"), |value| format!("--{name}={value}"));
            // Someone who writes "2 048" means 2048, so taking the 2 would be a silent misreading.
            let surplus = words.next_if(|next| is_number(next));
            match (command.clone().try_get_matches_from([&spelt]), surplus) {
                (Ok(_), None) => sorted.sound.push(spelt),
                (Ok(_), Some(_)) => sorted
                    .mistakes
                    .push(format!("{shown}: it has a value too many")),
                (Err(error), _) => {
                    let why = match (std::error::Error::source(&error), value) {
                        (Some(cause), Some(value)) => format!("bad value {value:.40} ({cause})"),
                        (_, Some(value)) => format!("bad value {value:.40}"),
                        (_, None) => "it needs a value".to_owned(),
                    };
                    sorted.mistakes.push(format!("{shown}: {why}"));
                }
            }
        } else if let "v" | "vv" | "verbose" = name.as_str() {
            // AstroPulse's levels: 0 is nearly silent, and 1 the default.
            let level = joined.or_else(|| words.next_if(|n| is_number(n)).map(String::as_str));
            let level = level.and_then(|level| level.parse::<i32>().ok());
            sorted.verbosity = Some(level.unwrap_or(2).clamp(0, 2) - 1);
        } else if let "q" | "quiet" = name.as_str() {
            sorted.verbosity = Some(-1);
        } else {
            while words.next_if(|next| is_number(next)).is_some() {}
            match obsolete_values(&name) {
                Some(_) => sorted.obsolete.push(shown),
                None => sorted
                    .mistakes
                    .push(format!("{shown}: {}", unknown(command, &name))),
            }
        }
    }
    sorted
}

fn unknown(command: &Command, name: &str) -> String {
    if let "device" | "backend" = name {
        return "a file cannot choose the device; put [device N] above options for one".to_owned();
    }
    let name = format!("{name:.40}");
    let known = command.get_arguments().flat_map(names);
    let nearest = known.min_by_key(|known| strsim::damerau_levenshtein(known, &name));
    match nearest.filter(|known| strsim::normalized_damerau_levenshtein(known, &name) > 0.7) {
        Some(known) => format!(
            "no such option (did you mean -{}?)",
            known.replace('-', "_")
        ),
        None => "no such option".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sorted(line: &str) -> Sorted {
        let words: Vec<_> = line.split(' ').map(str::to_owned).collect();
        sort_out(&command_of::<Tuning>(), &words)
    }

    #[test]
    fn every_spelling_of_an_option_is_the_same() {
        for line in [
            "-ffa_block 64",
            "--ffa-block=64",
            "\u{2013}FFA_BLOCK = 64",
            "\u{2014}ffa\u{2011}block= 64",
            "ffa_block 64",
        ] {
            let sorted = sorted(line);
            assert_eq!(sorted.sound, ["--ffa-block=64"], "{line}");
            assert!(sorted.mistakes.is_empty(), "{line}");
        }
    }

    #[test]
    fn a_mistake_costs_only_its_own_option() {
        for (line, why) in [
            ("-ffa_blok 64", "did you mean -ffa_block?"),
            ("-ffa_block", "needs a value"),
            ("-ffa_block -3", "bad value -3"),
            ("-ffa_block 2,048", "bad value 2,048"),
            ("-ffa_block 2 048", "a value too many"),
            ("-tt nan", "from 0.1 to 60000"),
            ("-hp 0", "a value too many"),
            ("-device 1", "[device N]"),
            ("--help", "no such option"),
        ] {
            let sorted = sorted(&format!("-hp {line} -tune 1 64 4 1 -sbs 128 -v 0"));
            assert_eq!(sorted.sound, ["--hp", "--sbs=128"], "{line}");
            assert_eq!(sorted.obsolete, ["-tune"]);
            assert_eq!(sorted.verbosity, Some(-1));
            assert!(
                matches!(&sorted.mistakes[..], [mistake] if mistake.contains(why)),
                "{sorted:?}"
            );
        }
    }

    #[test]
    fn a_command_line_keeps_all_but_the_tuning_options() {
        let line = "search -ffa_block 8 -unroll 4 -v 0 hp --acc -5:5 --rmed_width 2 -- -tt";
        let (respelt, dropped) = respell(line.split(' ').map(OsString::from).collect());
        let expected = "search --ffa-block 8 -q hp --acc -5:5 --rmed_width 2 -- -tt";
        assert_eq!(respelt.join(" ".as_ref()), expected);
        assert_eq!(dropped, ["-unroll"]);
    }
}
