//! A variant fitted to one range: the kernels' sizes, and the passes that each transform takes.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use pulsefold_core::plan::RangePlan;
use pulsefold_kernels::tree;

use super::kernels::Program;
use super::program::Source;
use super::variant::{Step, Variant};

/// The most columns that one work-item sums at a time.
const MOST_LOADS: usize = 18;
/// `score_tiles` keeps a register for each width.
const MOST_WIDTHS: usize = 32;

/// A kernel that adds some levels of the FFA.
#[derive(Clone, Debug, PartialEq)]
pub struct Folder {
    pub source: Source,
    pub step: Step,
    /// The most columns in a tile, and the further columns that it reads (its halo). `None` if a
    /// tile is a whole row.
    tile: Option<(usize, usize)>,
}

/// A kernel that adds the last `levels` levels of the FFA, and scores the rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Scoring {
    pub source: Source,
    pub levels: u32,
    /// Rows that a group takes. `None` for `score_plain`, where a work-item takes one score.
    pub rows: Option<usize>,
}

/// The passes of one transform, as indices into a layout.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Route {
    pub scoring: usize,
    /// From the top of the tree down, which is the reverse of the order they run in.
    pub folders: Vec<usize>,
}

/// The kernels of one range, and which of them each transform goes through.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub folders: Vec<Folder>,
    pub scorings: Vec<Scoring>,
    /// Transforms go through the passes together until they fill this many words.
    pub round_words: usize,
    /// Indexed by a transform's levels or, if `in_turn`, by its number. Only the known-answer test
    /// takes routes in turn.
    routes: Vec<Route>,
    in_turn: bool,
}

impl Layout {
    /// Fits `variant` to the bins and widths of `plan`. The shape of its series plays no part.
    pub fn new(variant: &Variant, plan: &RangePlan) -> Layout {
        let bins = plan.search.bins_min..=plan.search.bins_max;
        let fit = |steps: &[Step], is_first: bool| {
            let fitted = steps
                .iter()
                .filter_map(|&step| Folder::fit(variant, step, &bins, is_first));
            let mut fitted: Vec<Folder> = fitted.collect();
            if fitted.is_empty() {
                fitted.push(Folder::plain(variant, &bins));
            }
            fitted
        };
        let (mut folders, first) = (fit(&variant.middle, false), fit(&variant.first, true));
        let middle = 0..folders.len();
        let mut place = |folder: Folder| {
            folders
                .iter()
                .position(|known| *known == folder)
                .unwrap_or_else(|| {
                    folders.push(folder);
                    folders.len() - 1
                })
        };
        let first: Vec<usize> = first.into_iter().map(&mut place).collect();
        let scorings = variant
            .last
            .iter()
            .filter_map(|&levels| Scoring::fit(variant, levels, plan));
        let mut scorings: Vec<Scoring> = scorings.collect();
        if scorings.is_empty() {
            let source = Source::new(
                Program::ScorePlain,
                variant.score_group,
                &variant.options,
                &[],
            );
            scorings.push(Scoring {
                source,
                levels: 0,
                rows: None,
            });
        }

        // The cheapest passes for each number of levels, from the bottom up.
        let mut below: Vec<(usize, Vec<usize>)> = vec![(0, Vec::new())];
        let mut routes = Vec::new();
        for levels in 0..=32_u32 {
            let ending = first
                .iter()
                .copied()
                .filter(|&index| folders[index].levels() >= levels);
            let options = ending
                .chain(middle.clone())
                .filter(|_| levels > 0)
                .map(|index| {
                    let (cost, rest) =
                        &below[levels.saturating_sub(folders[index].levels()) as usize];
                    (cost + folders[index].cost(), [&[index], &rest[..]].concat())
                });
            let cheapest = options.min_by_key(|(cost, _)| *cost);
            below.extend(cheapest);
            let rest = |scoring: &Scoring| &below[levels.saturating_sub(scoring.levels) as usize];
            let cost = |&index: &usize| rest(&scorings[index]).0 + (3 << scorings[index].levels);
            let scoring = (0..scorings.len()).min_by_key(cost).unwrap_or(0);
            routes.push(Route {
                scoring,
                folders: rest(&scorings[scoring]).1.clone(),
            });
        }
        Layout {
            folders,
            scorings,
            round_words: variant.round_words,
            routes,
            in_turn: false,
        }
    }

    /// The route of the transform numbered `index`, which has `rows` rows.
    pub fn route(&self, index: usize, rows: usize) -> &Route {
        &self.routes[if self.in_turn {
            index % self.routes.len()
        } else {
            tree::levels(rows) as usize
        }]
    }

    /// Prepares a known-answer test of every kernel that transforms with any of `levels` levels
    /// need. Returns a layout that gives each kernel one of the first transforms, how many
    /// transforms that takes, and the most rows that they may have, which is near `rows`.
    pub fn for_test(&self, levels: &BTreeSet<u32>, rows: usize) -> (Layout, usize, usize) {
        let routes = levels.iter().map(|&levels| &self.routes[levels as usize]);
        let folders = routes
            .clone()
            .flat_map(|route| route.folders.iter().copied());
        let folders = Vec::from_iter(BTreeSet::from_iter(folders));
        let scorings = Vec::from_iter(BTreeSet::from_iter(routes.map(|route| route.scoring)));
        let count = folders.len().max(scorings.len());
        // Without a folder, each scoring kernel must finish a transform alone. With one, none may,
        // or the folder that is paired with it would not run.
        let alone = scorings
            .iter()
            .map(|&index| 1 << self.scorings[index].levels);
        let rows = match folders.is_empty() {
            true => alone.fold(rows, usize::min),
            false => alone.fold(rows, |rows, alone| rows.max(alone + 1)),
        };
        let route = |turn: usize| {
            let scoring = scorings[turn % scorings.len()];
            let left = tree::levels(rows).saturating_sub(self.scorings[scoring].levels);
            let folder = folders.get(turn % folders.len().max(1)).copied();
            let passes =
                |index: usize| vec![index; left.div_ceil(self.folders[index].levels()) as usize];
            Route {
                scoring,
                folders: folder.map(passes).unwrap_or_default(),
            }
        };
        (
            Layout {
                routes: (0..count).map(route).collect(),
                in_turn: true,
                ..self.clone()
            },
            count,
            rows,
        )
    }
}

/// The SIMD lanes that load a row together: a whole wave or, for short rows, so few that each loads
/// three bins.
fn lanes(variant: &Variant, bins: usize) -> usize {
    variant.wave.min(bins.div_ceil(3))
}

impl Folder {
    /// The kernel that needs no local memory, and so always fits.
    fn plain(variant: &Variant, bins: &RangeInclusive<usize>) -> Folder {
        let lanes = lanes(variant, *bins.end())
            .next_power_of_two()
            .min(variant.group);
        let source = Source::new(
            Program::FoldPlain,
            variant.group,
            &variant.options,
            &[("LANES", lanes)],
        );
        Folder {
            step: Step(2, 0, 4 * variant.group / lanes),
            source,
            tile: Some((64 * lanes, 0)),
        }
    }

    /// Sizes a kernel for `step`. `None` if its tiles do not fit in local memory or in a row.
    fn fit(
        variant: &Variant,
        step: Step,
        bins: &RangeInclusive<usize>,
        is_first: bool,
    ) -> Option<Folder> {
        let Step(lower, upper, mut rows) = step;
        let (fewest, most) = (*bins.start(), *bins.end());
        if upper == 0 {
            return Some(Folder::plain(variant, bins));
        }
        if !is_first && most <= 64 {
            rows *= 2;
        }
        let (halo, lanes) = (rows - (rows >> upper), lanes(variant, most));
        let pitch = (variant.local / 4 / rows).checked_sub((2 << lower) + (1 << upper))?;
        let whole = most + halo.min(most) <= pitch && most <= MOST_LOADS * lanes;
        let (columns, halo) = if whole {
            (most, halo.min(most))
        } else {
            let widest = pitch
                .min(MOST_LOADS * lanes)
                .checked_sub(halo)
                .filter(|&widest| widest >= 2 * halo)?;
            let even = most.div_ceil(most.div_ceil(widest).max(2));
            (
                even.next_multiple_of(8).min(widest),
                Some(halo).filter(|halo| fewest >= 2 * halo + 16)?,
            )
        };
        let group = (rows * columns / 32)
            .next_power_of_two()
            .clamp(variant.wave, variant.group);
        let sizes = [
            ("LOWER", lower as usize),
            ("UPPER", upper as usize),
            ("ROWS", rows),
            ("COLUMNS", columns),
            ("HALO", halo),
            ("WHOLE", usize::from(whole)),
            ("LANES", lanes),
        ];
        let source = Source::new(Program::FoldTiles, group, &variant.options, &sizes);
        Some(Folder {
            source,
            step: Step(lower, upper, rows),
            tile: (!whole).then_some((columns, halo)),
        })
    }

    /// The levels of the FFA that one pass adds.
    pub fn levels(&self) -> u32 {
        self.step.0 + self.step.1
    }

    /// The cost of a bin, in halves of a load from local memory. Its terms are the trip through
    /// device memory, the unaligned loads from the cache, and the loads from local memory.
    fn cost(&self) -> usize {
        24 + (3 << self.step.0) + (2 << self.step.1)
    }

    /// Into how many spans a block of `rows` rows is cut, and the rows in each.
    pub fn spans(&self, rows: usize) -> (usize, usize) {
        // A span that starts anywhere may need one more row of each part than an aligned one.
        let Step(_, upper, held) = self.step;
        let count = if rows <= held {
            1
        } else {
            rows.div_ceil(held + 1 - (1 << upper))
        };
        (count, rows.div_ceil(count))
    }

    /// Into how many tiles a row of `bins` bins is cut, and the columns in each.
    pub fn tiles(&self, bins: usize) -> (usize, usize) {
        let Some((widest, halo)) = self.tile else {
            return (1, bins);
        };
        // With its halo a tile may not be longer than the row.
        let count = bins.div_ceil(widest).max(if halo > 0 { 2 } else { 1 });
        let columns = bins.div_ceil(count).next_multiple_of(8).min(widest);
        (bins.div_ceil(columns), columns)
    }
}

impl Scoring {
    /// Sizes `score_tiles` for `levels` levels. `None` if the rows or widths are too large for it.
    fn fit(variant: &Variant, levels: u32, plan: &RangePlan) -> Option<Scoring> {
        let (fewest, most, widths) = (
            plan.search.bins_min,
            plan.search.bins_max,
            plan.widths.len(),
        );
        let team = most.div_ceil(variant.run).next_power_of_two();
        let team = if most <= variant.run + 2 { 1 } else { team };
        let run = most.div_ceil(team) | 1;
        // This pitch makes the work-items of a wave start in different banks of local memory,
        // whatever rows they are on.
        let pitch = team * run
            + plan
                .widest()
                .next_multiple_of(if team < 32 { 2 * team } else { 1 });
        let bytes = |group: usize| {
            4 * (group / team * (pitch.max(widths * (team + 1)) + (2 << levels)) + group + 1)
        };
        let groups = std::iter::successors(Some(variant.score_group), |group| Some(group / 2));
        let group = groups
            .take_while(|&group| group >= team)
            .find(|&group| bytes(group) <= variant.local)?;
        let sizes = [
            ("LEVELS", levels as usize),
            ("LANES", lanes(variant, team * run).max(team).min(group)),
            ("TEAM", team),
            ("RUN", run),
            ("NARROW", usize::from(team * run <= 2 * fewest)),
            ("PITCH", pitch),
            ("WIDTH_COUNT", widths),
            ("WIDEST", plan.widest()),
        ];
        let mut source = Source::new(Program::ScoreTiles, group, &variant.options, &sizes);
        let each = plan
            .widths
            .iter()
            .enumerate()
            .map(|(index, width)| format!(" DO({index}, {width})"));
        source.defines += &format!("#define WIDTHS(DO){}\n", each.collect::<String>());
        // The boxcar loop is unrolled over the widest width.
        (widths <= MOST_WIDTHS && plan.widest() <= 1024).then_some(Scoring {
            source,
            levels,
            rows: Some(group / team),
        })
    }
}
