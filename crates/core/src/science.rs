//! The science version, which names one definition of every number in a result.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One definition of the search. A released version never changes a byte of its results, so any
/// change in the numbers is a new variant. Each version's rules are in one folder of `plan`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Science {
    /// riptide's search, in 32-bit integers.
    One = 1,
    /// The search for data as a telescope leaves them: cleaned, whitened, and with a significance
    /// for every candidate.
    Two = 2,
}

impl Science {
    /// Every version that this build can run, oldest first.
    pub const ALL: [Science; 2] = [Science::One, Science::Two];

    /// The number that work units, checkpoints and results store.
    pub fn number(self) -> u32 {
        self as u32
    }

    /// The number of peaks that a trial keeps unless the user says otherwise.
    pub fn default_max_peaks(self) -> usize {
        match self {
            Science::One => 5000,
            Science::Two => 256,
        }
    }

    /// The version with this number, if this build has it.
    pub fn numbered(number: u32) -> Option<Science> {
        (Science::ALL.into_iter()).find(|science| science.number() == number)
    }
}

impl fmt::Display for Science {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.number().fmt(out)
    }
}
