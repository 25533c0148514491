//! Which science version a request gets, and why.

use std::fmt;

use pulsefold_core::Science;

use crate::request::Request;

/// The version of a search. It displays as the first line of the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// The user named it.
    Named(Science),
    /// Only science 2 has this option.
    OnlyTwoHas(&'static str),
    /// A checkpoint has another version than the search would otherwise get.
    OfCheckpoint(Science),
    /// Time series came with this option, which marks a search that is taken over from riptide.
    AsRiptide(&'static str),
    Default,
}

impl Version {
    /// The version for `request`, whose input is either time series or a filterbank.
    pub fn choose(request: &Request, is_series: bool) -> Version {
        if let Some(science) = request.science {
            return Version::Named(science);
        }
        if let Some(option) = request.science_2_option() {
            return Version::OnlyTwoHas(option);
        }
        let usual = match riptide_option(request) {
            Some(option) if is_series => Version::AsRiptide(option),
            _ => Version::Default,
        };
        match request.checkpoint {
            Some(saved) if saved != usual.science() => Version::OfCheckpoint(saved),
            _ => usual,
        }
    }

    pub fn science(self) -> Science {
        match self {
            Version::Named(science) | Version::OfCheckpoint(science) => science,
            Version::AsRiptide(_) => Science::One,
            Version::OnlyTwoHas(_) | Version::Default => Science::Two,
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "science {}, ", self.science())?;
        match self {
            Version::Named(_) => write!(out, "as --science asks"),
            Version::OnlyTwoHas(option) => write!(out, "since only it has {option}"),
            Version::OfCheckpoint(_) => write!(out, "to carry on from the checkpoint"),
            Version::AsRiptide(option) => {
                write!(
                    out,
                    "since time series with {option} keep riptide's numbers"
                )
            }
            Version::Default => write!(out, "the default"),
        }
    }
}

/// The first option in `request` that stands for one of riptide's.
fn riptide_option(request: &Request) -> Option<&'static str> {
    let flags = &request.flags;
    let options = [
        ("--Pmin", flags.period_min.is_some()),
        ("--Pmax", flags.period_max.is_some()),
        ("--bmin", flags.bins_min.is_some()),
        ("--bmax", flags.bins_max.is_some()),
        ("--smin", flags.smin.is_some()),
        ("--wtsp", flags.wtsp.is_some()),
        ("--rmed_width", flags.rmed_width.is_some()),
        ("--rmed_minpts", flags.rmed_minpts.is_some()),
        ("--clrad", flags.clrad.is_some()),
        ("--format", request.format.is_some()),
        ("--config", request.config.is_some()),
        ("--periodogram", request.periodogram),
    ];
    (options.into_iter()).find_map(|(name, is_given)| is_given.then_some(name))
}
