//! Warnings about files, each given once however many files it is true of.

#[derive(Default)]
pub struct Warnings {
    kinds: Vec<Kind>,
}

/// Warnings that differ only in their numbers.
struct Kind {
    words: String,
    first_file: String,
    message: String,
    more_files: usize,
    /// Whether every file gave the same numbers.
    alike: bool,
}

impl Warnings {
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
