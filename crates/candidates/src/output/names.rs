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

    /// The number whose JSON file or plot has exactly this name, if there can be one.
    pub fn number(&self, file_name: &str) -> Option<usize> {
        let (stem, "json" | "png") = file_name.rsplit_once('.')? else {
            return None;
        };
        let number = stem.strip_prefix(self.0)?.strip_prefix('_')?.parse().ok()?;
        (stem == self.stem(number)).then_some(number)
    }
}
