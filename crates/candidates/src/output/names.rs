//! The names of the files that each folded candidate and each plotted event gets.

/// The word that the names of one kind of file start with.
pub struct Kind(&'static str);

pub const CANDIDATE: Kind = Kind("candidate");
pub const PULSE: Kind = Kind("pulse");

impl Kind {
    /// The name of the files of number `number`, without the extension.
    pub fn stem(&self, number: usize) -> String {
        format!("{}_{number:04}", self.0)
    }

    /// The number that has a file of exactly this name, if there can be one, and the file's extension.
    pub fn number<'a>(&self, file_name: &'a str) -> Option<(usize, &'a str)> {
        let (stem, extension @ ("json" | "png" | "par" | "ar")) = file_name.rsplit_once('.')?
        else {
            return None;
        };
        let number = stem.strip_prefix(self.0)?.strip_prefix('_')?.parse().ok()?;
        (stem == self.stem(number)).then_some((number, extension))
    }
}
