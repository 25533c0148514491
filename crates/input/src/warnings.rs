//! Warnings about input files. One that is true of many files is given only once.

/// Warnings that have been collected but not yet logged.
#[derive(Debug, Default)]
pub struct Warnings {
    kinds: Vec<Kind>,
}

/// A set of warnings that differ only in their numbers.
#[derive(Debug)]
struct Kind {
    /// The letters of the message, by which the set is recognised.
    words: String,
    first_file: String,
    message: String,
    more_files: usize,
    /// Whether every file gave the same numbers.
    alike: bool,
}

impl Warnings {
    /// Collects the `messages` about the file named `file`.
    pub fn add(&mut self, file: &str, messages: impl IntoIterator<Item = String>) {
        for message in messages {
            let words: String = message
                .chars()
                .filter(|letter| letter.is_alphabetic())
                .collect();
            match self.kinds.iter_mut().find(|kind| kind.words == words) {
                Some(kind) => {
                    kind.more_files += 1;
                    kind.alike &= kind.message == message;
                }
                None => self.kinds.push(Kind {
                    words,
                    first_file: file.to_owned(),
                    message,
                    more_files: 0,
                    alike: true,
                }),
            }
        }
    }

    /// Logs one line for each kind of warning.
    pub fn log(self) {
        for Kind {
            first_file,
            message,
            more_files,
            alike,
            ..
        } in self.kinds
        {
            match more_files {
                0 => log::warn!("{first_file}: {message}"),
                more if alike => log::warn!("{first_file} and {more} more: {message}"),
                more => log::warn!(
                    "{first_file}: {message} (likewise in {more} more, with other numbers)"
                ),
            }
        }
    }
}
