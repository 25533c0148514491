//! The settings of a search, and reading them from a configuration file of riptide's `rffa`.

use std::path::Path;

use anyhow::{Context, Result};
use pulsefold_core::Science;
use pulsefold_core::job::{
    Dereddening, FfaSearch, FindPeaks, Folding, SearchRange, Sifting, check_settings,
};
use pulsefold_formats::rffa::{self, DmSelect};
use pulsefold_support::text;

/// What a configuration file decides, or else `rseek`'s flags.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The edges of the band in MHz, for files that do not give them.
    pub band: Option<(f64, f64)>,
    pub dmselect: DmSelect,
    pub dereddening: Dereddening,
    pub ranges: Vec<SearchRange>,
    pub sifting: Sifting,
    /// The indices of the ranges to which a configuration gives an `smin`.
    pub own_smin: Vec<usize>,
}

impl Settings {
    /// Reads and checks a configuration file, and warns of ranges of periods that do not meet. Also
    /// returns the keys that it sets and that `science` has no use for.
    pub fn read(path: &Path, science: Science) -> Result<(Settings, Vec<&'static str>)> {
        let read = || -> Result<_> {
            let config = rffa::parse(&text::read(path)?)?;
            let keys = config.tuned.clone();
            let settings = Settings::from_rffa(config);
            settings.check()?;
            Ok((settings, keys))
        };
        let (mut settings, mut unused) = read().with_context(|| path.display().to_string())?;
        match science {
            Science::One => unused.clear(),
            // A filterbank's preparation looks at the running median too.
            Science::Two => settings.dereddening = Dereddening::default(),
        }
        for pair in settings.ranges.windows(2) {
            let (end, start) = (pair[0].ffa.period_max, pair[1].ffa.period_min);
            if end != start {
                log::warn!(
                    "the range {:?} ends at {end} s, but the next starts at {start} s",
                    pair[0].name
                );
            }
        }
        Ok((settings, unused))
    }

    /// Refuses a setting that is out of bounds, with a message that names it.
    pub fn check(&self) -> Result<()> {
        check_settings(&self.dereddening, &self.ranges, &self.sifting)
    }

    fn from_rffa(config: rffa::Config) -> Settings {
        let selection = config.selection;
        Settings {
            band: config.band,
            dmselect: config.dmselect,
            dereddening: Dereddening {
                rmed_width: config.rmed_width,
                rmed_minpts: config.rmed_minpts,
            },
            own_smin: (0..config.ranges.len())
                .filter(|&index| config.ranges[index].smin.is_some())
                .collect(),
            ranges: config.ranges.into_iter().map(search_range).collect(),
            sifting: Sifting {
                radius: selection.radius,
                // A value too large for the type is refused by `check`, like any other.
                denom_max: u32::try_from(selection.denom_max).unwrap_or(u32::MAX),
                phase_distance_max: selection.phase_distance_max,
                dm_distance_max: selection.dm_distance_max,
                snr_distance_max: selection.snr_distance_max,
                dm_min: selection.dm_min,
                snr_min: selection.snr_min,
                max_number: selection.max_number,
                remove_harmonics: selection.remove_harmonics,
                ..Sifting::default()
            },
        }
    }
}

fn search_range(range: rffa::PeriodRange) -> SearchRange {
    SearchRange {
        name: range.name,
        ffa: FfaSearch {
            period_min: range.period_min,
            period_max: range.period_max,
            bins_min: range.bins_min,
            bins_max: range.bins_max,
            wtsp: range.wtsp,
            ducy_max: range.ducy_max,
        },
        peaks: FindPeaks {
            smin: range.smin.unwrap_or(rffa::SMIN),
            segwidth: range.segwidth,
            nstd: range.nstd,
            minseg: range.minseg,
            polydeg: range.polydeg,
            clrad: range.clrad,
        },
        fold: Folding {
            bins: range.bins,
            subints: range.subints,
        },
    }
}

/// The width in seconds of the narrowest pulse that is searched: one bin of the finest profile.
pub fn narrowest_pulse(ranges: &[SearchRange]) -> f64 {
    let widths = ranges
        .iter()
        .map(|range| range.ffa.period_min / range.ffa.bins_min as f64);
    widths.fold(f64::INFINITY, f64::min)
}
