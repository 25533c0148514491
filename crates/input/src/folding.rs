//! A job that only prepares the data, so that they can be folded at given periods and DMs.

use anyhow::{Result, ensure};
use pulsefold_core::job::{Dereddening, Sifting};
use pulsefold_formats::rffa::DmSelect;

use crate::ladder;
use crate::request::ToFold;
use crate::rounding::{round, round_down};
use crate::settings::Settings;

/// A period must span this many samples.
pub const FEWEST_SAMPLES: f64 = 4.0;

impl ToFold {
    /// The settings of a search over those of the periods that fit data of this sampling and length.
    pub(crate) fn settings(&self, tsamp: f64, duration: f64) -> Result<Settings> {
        let (least, most) = (FEWEST_SAMPLES * tsamp, duration / 2.0);
        let (shortest, longest) = self.periods;
        ensure!(
            shortest <= most,
            "a period of {shortest} s does not fit twice into the {duration:.3} s of data; periods are in seconds"
        );
        ensure!(
            longest >= least,
            "a period of {longest} s spans under {FEWEST_SAMPLES} samples of {tsamp} s"
        );
        let low = round_down(shortest.max(least), 3);
        let high = round(1.1 * longest.min(most), 3, f64::ceil);
        Ok(Settings {
            band: None,
            dmselect: DmSelect::default(),
            dereddening: Dereddening::default(),
            ranges: ladder::climb(low, high, None, tsamp, duration),
            sifting: Sifting::default(),
            own_smin: Vec::new(),
        })
    }
}
