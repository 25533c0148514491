//! Options as they were typed, so that they can be stored or passed to another command.

use std::ffi::OsString;
use std::ops::Deref;
use std::path::{self, Path};

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};

/// The options whose value is a file.
const FILE_OPTIONS: [&str; 7] = [
    "config",
    "orbits",
    "zap",
    "mask",
    "catalogue",
    "par",
    "candidates",
];

/// The flag and the file in an option's `word`, if its value is a file.
pub fn named_file(word: &str) -> Option<(&str, &str)> {
    let (flag, file) = word.split_once('=')?;
    (FILE_OPTIONS.contains(&flag.strip_prefix("--")?)).then_some((flag, file))
}

/// The options `T`, which also remember their words.
#[derive(Debug)]
pub struct Typed<T> {
    parsed: T,
    /// Each option's long name, and its value if it takes one.
    options: Vec<(String, Option<OsString>)>,
}

impl<T> Deref for Typed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.parsed
    }
}

/// A command that has only the options `T`. Of one that is given twice, the last counts.
fn command<T: Args>() -> Command {
    T::augment_args(
        Command::new("pulsefold")
            .no_binary_name(true)
            .args_override_self(true),
    )
}

impl<T: Args> Typed<T> {
    /// The options that these words would be on the command line.
    pub fn parse(words: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> Result<Typed<T>> {
        Ok(Typed::from_arg_matches(
            &command::<T>().try_get_matches_from(words)?,
        )?)
    }

    /// Each option as one word, with what `spell` makes of the files that they name.
    pub fn words_with(&self, spell: impl Fn(&Path) -> Result<String>) -> Result<Vec<String>> {
        let word = |(name, value): &(String, Option<OsString>)| {
            Ok(match value {
                None => format!("--{name}"),
                Some(file) if FILE_OPTIONS.contains(&name.as_str()) => {
                    format!("--{name}={}", spell(file.as_ref())?)
                }
                Some(value) => format!("--{name}={}", value.display()),
            })
        };
        self.options.iter().map(word).collect()
    }

    /// The same words with whole paths, which mean the same in any folder.
    pub fn words(&self) -> Result<Vec<String>> {
        self.words_with(|file| Ok(path::absolute(file)?.display().to_string()))
    }

    /// The words of only those options that are also among `U`.
    pub fn words_of<U: Args>(&self) -> Result<Vec<String>> {
        let (others, mut words) = (command::<U>(), self.words()?);
        let mut is_wanted = (self.options.iter()).map(|(name, _)| {
            others
                .get_arguments()
                .any(|other| other.get_long() == Some(name))
        });
        words.retain(|_| is_wanted.next() == Some(true));
        Ok(words)
    }
}

impl<T: Args> Args for Typed<T> {
    fn augment_args(command: Command) -> Command {
        T::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        T::augment_args(command)
    }
}

impl<T: Args> FromArgMatches for Typed<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Typed<T>, clap::Error> {
        let mut options = Vec::new();
        for option in command::<T>().get_arguments() {
            let id = option.get_id().as_str();
            if let Some(name) = option.get_long()
                && matches.value_source(id) == Some(ValueSource::CommandLine)
            {
                let takes_value = option.get_action().takes_values();
                let values = matches.get_raw(id).into_iter().flatten();
                options
                    .extend(values.map(|value| (name.into(), takes_value.then(|| value.into()))));
            }
        }
        let parsed = T::from_arg_matches(matches)?;
        Ok(Typed { parsed, options })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Typed::from_arg_matches(matches).map(|new| *self = new)
    }
}
