//! A range's plan together with the tables that turn boxcar sums into scores.

use std::ops::Deref;

use super::science1::{self, Factor, MapDownsamplings, RangePlan};
use super::science2::Screen;
use crate::result::SCORE_ONE;
use crate::science::Science;

/// A range's plan with its factors. They are kept apart from the plan because working them out
/// takes a pass over the edges of every downsampled series.
#[derive(Debug)]
pub struct ScoredRange {
    plan: RangePlan,
    /// The first transform's factor at each width, then the second's, and so on.
    pub factors: Vec<Factor>,
    /// What science 2 needs besides.
    pub screen: Option<Screen>,
}

impl ScoredRange {
    /// Works out the factors that give white noise a score of unit variance at every width.
    pub fn new(science: Science, plan: RangePlan, map: MapDownsamplings) -> ScoredRange {
        let (factors, screen) = match science {
            Science::One => (science1::factors(&plan, map), None),
            Science::Two => {
                let (factors, screen) = Screen::new(&plan, map);
                (factors, Some(screen))
            }
        };
        ScoredRange {
            plan,
            factors,
            screen,
        }
    }

    /// The factors of one transform, by width.
    pub fn factors_of(&self, transform: usize) -> &[Factor] {
        &self.factors[transform * self.widths.len()..][..self.widths.len()]
    }

    /// The screen of a range of science 2.
    pub fn screen(&self) -> &Screen {
        self.screen.as_ref().expect("only science 2 is screened")
    }

    /// The screen's levels for one transform, by width.
    pub fn levels_of(&self, transform: usize) -> &[i32] {
        &self.screen().levels[transform * self.widths.len()..][..self.widths.len()]
    }

    /// `smin` as an integer score. Only higher scores can be peaks.
    pub fn floor(&self) -> i32 {
        libm::floor(self.peaks.smin * f64::from(SCORE_ONE)) as i32
    }
}

impl Deref for ScoredRange {
    type Target = RangePlan;

    fn deref(&self) -> &RangePlan {
        &self.plan
    }
}
