//! A variant fitted to one range of science 2: the kernels that each transform takes, and their sizes.

mod butterfly;

use pulsefold_core::plan::{BUNDLE_ROWS, RangePlan, Requantiser, Transform};

use self::butterfly::{butterfly, top_butterflies};
use crate::opencl::kernels::Program;
use crate::opencl::program::Source;
use crate::opencl::records::PLAIN_LANES;
use crate::opencl::variant::Variant;

/// Rows of fewer bins than the first number take the plain kernels, because a tile's halo would be
/// longer than the row. Below the second, a group takes several whole rows.
const FEWEST_BINS: usize = 14;
const LONG_ROW: usize = 80;
/// The most bins in the run of one work-item of `screen_pairs`.
const LONGEST_RUN: usize = 15;
/// Bytes of local memory beyond which fewer groups fit on a compute unit than keep it busy.
const AMPLE_FOR_SHORT_ROWS: usize = 24 << 10;
const AMPLE: usize = 37 << 10;

/// One pass over a transform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kernel {
    /// A step of radix `8 * lower`. Short rows have the most bins of their class.
    Fold {
        lower: usize,
        is_first: bool,
        requantises: bool,
        short_rows: Option<usize>,
    },
    /// The last steps, of radix `terms`, `lower` and the rows in a bundle, for rows of up to `most`
    /// bins.
    Screen {
        terms: usize,
        lower: usize,
        most: usize,
    },
    /// The plain kernels: a step, a requantiser, and the two that take finished rows.
    Join,
    Requantise,
    ScreenPlain,
    ScorePassed,
}

#[derive(Clone, Debug)]
pub struct Layout {
    variant: Variant,
    bins_max: usize,
    /// The range's widest boxcar.
    widest: usize,
}

/// The sizes of `fold_pairs`: see `kernels/padded/load.cl`.
pub struct FoldSizes {
    pub units: usize,
    /// The most columns in a tile.
    pub columns: usize,
}

/// The sizes of `screen_pairs`: see `kernels/padded/screen.cl`.
pub struct ScreenSizes {
    pub units: usize,
    run: usize,
    team: usize,
    pitch: usize,
    stride: usize,
}

/// The most bins of the *class* of rows that share their kernels with those of `bins`, in a range of
/// up to `bins_max`. The rows of a class differ by under a factor of two, and are of one kind.
pub fn class_of(bins: usize, bins_max: usize) -> usize {
    let kinds = [FEWEST_BINS - 1, LONG_ROW - 1].into_iter();
    let most = kinds
        .filter(|&most| bins <= most)
        .fold(bins_max, usize::min);
    most >> (most / bins).ilog2()
}

impl Layout {
    /// Fits `variant` to the bins and widths of `plan`. The shape of its series plays no part.
    pub fn new(variant: &Variant, plan: &RangePlan) -> Layout {
        Layout {
            variant: variant.clone(),
            bins_max: plan.search.bins_max,
            widest: plan.widest(),
        }
    }

    /// Transforms go through the passes together until they fill this many words.
    pub fn round_words(&self) -> usize {
        4 * self.variant.round_words
    }

    /// The work-items in a group of `kernel`.
    pub fn group(&self, kernel: Kernel) -> usize {
        match kernel {
            Kernel::Screen { .. } => self.variant.score_group,
            _ => self.variant.group,
        }
    }

    /// About the rows that a group of `kernel` takes.
    pub fn rows_in_group(&self, kernel: Kernel) -> usize {
        match kernel {
            Kernel::Fold { lower, .. } => 8 * lower,
            Kernel::Screen { lower, .. } => BUNDLE_ROWS * lower,
            Kernel::Join => self.group(kernel).div_ceil(PLAIN_LANES),
            _ => self.group(kernel),
        }
    }

    /// The passes of a `transform` that has this many `requantisers`, in order, each with its radix.
    pub fn route(&self, transform: &Transform, requantisers: usize) -> Vec<(Kernel, usize)> {
        let most = class_of(transform.bins, self.bins_max);
        let short_rows = (most < LONG_ROW).then_some(most);
        let has_tiles = !self.variant.last.is_empty()
            && self.variant.group.min(self.variant.score_group) >= 16
            && transform.bins >= FEWEST_BINS
            && self.fold_sizes(8, short_rows).is_some();
        let mut route = Vec::new();
        let mut fold = |radix: usize, requantises: bool| {
            if has_tiles && radix >= 8 {
                let (lower, is_first) = (radix / 8, route.is_empty());
                route.push((
                    Kernel::Fold {
                        lower,
                        is_first,
                        requantises,
                        short_rows,
                    },
                    radix,
                ));
            } else if radix > 1 {
                route.extend(
                    [radix.min(8), radix / 8]
                        .into_iter()
                        .filter(|&r| r > 1)
                        .map(|r| (Kernel::Join, r)),
                );
                route.extend(requantises.then_some((Kernel::Requantise, 1)));
            }
        };
        (0..requantisers).for_each(|_| fold(Requantiser::ROWS, true));
        let left = transform.bundles() / Requantiser::ROWS.pow(requantisers as u32);

        let lowers = [8, 4, 2, 1]
            .into_iter()
            .filter(|&lower| short_rows.is_some() || lower < 8);
        let screen = lowers
            .filter(|_| has_tiles)
            .find(|&lower| self.screen_sizes(lower, most).is_some());
        let (terms, lower) = match (screen, short_rows) {
            (None, _) => (1, 1),
            (Some(lower), Some(_)) if left <= lower => (1, left),
            (Some(lower), Some(_)) if left >= 8 => (1, lower.min(left / 8)),
            (Some(_), Some(_)) => (1, 1),
            // Samples have no halo, so they allow no butterfly on loading.
            (Some(_), None) if left < 8 && requantisers == 0 => (left, 1),
            (Some(lower), None) if left < 8 || (left <= 2 * lower && requantisers > 0) => {
                (left.div_ceil(lower), lower.min(left))
            }
            // Adding two rows on loading is cheaper than another pass.
            (Some(lower), None) if left == 128 * lower => (2, lower),
            (Some(lower), None) => (1, lower.min(left / 8)),
        };
        match left / terms / lower {
            radix @ ..=64 => fold(radix, false),
            radix => [radix / 8, 8]
                .into_iter()
                .for_each(|radix| fold(radix, false)),
        }
        let rows = transform.bundle_rows();
        match screen {
            Some(_) => route.push((Kernel::Screen { terms, lower, most }, terms * lower * rows)),
            None => route.extend([
                (Kernel::Join, rows),
                (Kernel::ScreenPlain, 1),
                (Kernel::ScorePassed, 1),
            ]),
        }
        route
    }

    /// `None` if no tile fits in local memory.
    pub fn fold_sizes(&self, lower: usize, short_rows: Option<usize>) -> Option<FoldSizes> {
        let words = self.variant.local.min(AMPLE) / 4;
        let Some(most) = short_rows else {
            let columns = (words / 64).checked_sub(8)? / 8 * 8 * (8 / lower);
            return (columns > 0).then_some(FoldSizes { units: 0, columns });
        };
        let columns = most.next_multiple_of(4);
        let sets = (words.min(AMPLE_FOR_SHORT_ROWS / 4) / (64 * (columns + 8))).min(2);
        (sets > 0).then_some(FoldSizes {
            units: sets * 8 / lower,
            columns,
        })
    }

    /// `None` if the group or its local memory is too small for `lower` bundles of `most` bins.
    pub fn screen_sizes(&self, lower: usize, most: usize) -> Option<ScreenSizes> {
        let group = self.variant.score_group;
        let (units, run) = match most < LONG_ROW {
            true => {
                let bundles = (group / most.div_ceil(9)).min(16);
                (1 << (bundles / lower).checked_ilog2()?, 9)
            }
            false => (0, most.div_ceil(group / lower) | 1),
        };
        let (team, bundles) = (most.div_ceil(run), units.max(1) * lower);
        let pitch = team * run + BUNDLE_ROWS - 1;
        // Besides the tile there are a word for each work-item and a few more. The tile later holds
        // the middle rows twice, and four words for each work-item.
        let fits = |stride: &usize| {
            let sweeps = 2 * bundles * (pitch + run + self.screen_width(most).max(16)) + 4 * group;
            4 * ((bundles * stride).max(sweeps + 64) + group + 20)
                <= self
                    .variant
                    .local
                    .min(AMPLE + (11 << 10) * usize::from(lower == 1))
        };
        // With this padding, each team starts in the bank of local memory where the last one ends.
        let plain = BUNDLE_ROWS * pitch;
        let padded = plain + (team * run).wrapping_sub(plain) % 32;
        let stride = [padded, plain].into_iter().find(fits)?;
        (run <= LONGEST_RUN).then_some(ScreenSizes {
            units,
            run,
            team,
            pitch,
            stride,
        })
    }

    /// The widest boxcar that the screen tries on rows of up to `most` bins.
    fn screen_width(&self, most: usize) -> usize {
        1 << self.widest.min(most / 2).ilog2()
    }

    /// The program that holds `kernel`, which some route has.
    pub fn source(&self, kernel: Kernel) -> Source {
        let source = |program, sizes: &[(&str, usize)], lower: usize, more: String| {
            let mut source = Source::new(program, self.group(kernel), &self.variant.options, sizes);
            source.defines += &format!(
                "#define LOWER_BUTTERFLY {}\n{more}\n",
                butterfly(lower, 1, false)
            );
            source
        };
        match kernel {
            Kernel::Fold {
                lower,
                is_first,
                requantises,
                short_rows,
            } => {
                let FoldSizes { units, columns } =
                    self.fold_sizes(lower, short_rows).expect("it fitted");
                let sizes = [
                    ("LOWER", lower),
                    ("STEPS", 0),
                    ("PITCH", columns + 8),
                    ("STRIDE", 8 * (columns + 8)),
                    ("IS_FIRST", usize::from(is_first)),
                    ("UNITS", units),
                    ("BURST", [9, 6, 3, 1][lower.ilog2() as usize]),
                    ("REQUANTISES", usize::from(requantises)),
                ];
                let upper = format!("#define UPPER_BUTTERFLY {}", butterfly(8, 4, false));
                source(Program::FoldPairs, &sizes, lower, upper)
            }
            Kernel::Screen { terms, lower, most } => {
                let ScreenSizes {
                    units,
                    run,
                    team,
                    pitch,
                    stride,
                } = self.screen_sizes(lower, most).expect("it fitted");
                // A work-item keeps about 40 loads in flight, in bursts of equal length.
                let (columns, loads) = (pitch.div_ceil(32), terms * lower * (lower + 1) / 2);
                let sizes = [
                    ("LOWER", lower),
                    ("STEPS", terms.ilog2() as usize),
                    ("PITCH", pitch),
                    ("STRIDE", stride),
                    ("IS_FIRST", 0),
                    ("UNITS", units),
                    (
                        "BURST",
                        columns.div_ceil(columns.div_ceil((40 / loads).max(1))),
                    ),
                    ("RUN", run),
                    ("TEAM", team),
                    ("WIDEST", self.screen_width(most)),
                ];
                // Only a transform of one bundle has fewer than four rows in it.
                let fewest = if terms * lower == 1 { 2 } else { 4 };
                let top = format!("#define TOP_BUTTERFLIES {}", top_butterflies(fewest, run));
                source(Program::ScreenPairs, &sizes, lower, top)
            }
            _ => Source::new(
                Program::PlainPairs,
                self.group(kernel),
                &self.variant.options,
                &[],
            ),
        }
    }
}
