//! The launches that screen one chunk of transforms, as plain data.

use std::collections::BTreeMap;
use std::ops::Range;

use pulsefold_core::plan::{RangePlan, Requantiser, ScoredRange, Transform};

use super::report::Outcome;
use crate::opencl::padded_layout::{Kernel, Layout};
use crate::opencl::queue::cost;
use crate::opencl::records::{
    self, ITEM_EDGES, Long, PIECE, PLAIN_LANES, PLAIN_WORDS, Record, SPAN_SUMS,
};
use crate::opencl::table::{Entry, Pieces};

/// Words past its end that a kernel may read in a buffer of rows, or in the zeros.
pub const OVERRUN: usize = 1024;
/// All the downsampled series are made from this many words of the running sums before any is made
/// from the next, so that those words come from the cache.
const SLICE: usize = 1 << 20;

/// What a launch does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    Quantise,
    SetLimits,
    /// A kernel, and the number of the buffer that it reads: the samples, or one of the two that
    /// the passes alternate between.
    Run(Kernel, usize),
}

/// The buffer that a step writes if it reads `source`.
pub fn target_after(source: usize) -> usize {
    1 + source % 2
}

/// Words from one row to the next after a pass in tiles. A long row starts on a 32-byte sector, and
/// has a halo for a butterfly of `lower` rows.
fn tiled_pitch(bins: usize, is_short: bool, lower: usize) -> usize {
    match is_short {
        true => bins.next_multiple_of(4),
        false => (bins + lower - 1).next_multiple_of(8),
    }
}

/// The most words that `transform` takes in a buffer.
fn words_of(transform: &Transform) -> usize {
    transform.rows
        * if transform.bins < 8 {
            transform.bins
        } else {
            tiled_pitch(transform.bins, false, 8)
        }
}

/// Words that the largest transform of `plan` takes in a buffer, for a pair of trials.
pub fn largest(plan: &RangePlan) -> usize {
    let lengths = plan.downsamplings.iter().map(|one| one.len);
    (plan.transforms.iter().map(words_of).chain(lengths))
        .max()
        .unwrap_or(0)
}

/// What is to be screened, and what the passes must keep to.
pub struct Request<'a> {
    pub plan: &'a ScoredRange,
    pub layout: &'a Layout,
    pub transforms: Range<usize>,
    pub members: usize,
    /// Where the range's boxcars start.
    pub boxcars: usize,
    /// Words of zeros that each buffer of rows starts with, and words that it should stay within.
    pub zeros: usize,
    pub words: usize,
    /// Work-items in a group of the kernels that do not fold.
    pub group: usize,
}

/// The launches of a chunk in order, the table of work that they read, and the room that they need.
#[derive(Default)]
pub struct Passes {
    pub launches: Vec<(Pass, Entry)>,
    /// The two launches that fill the outbox: `add_sums` and `best_of_cells`.
    pub reports: Vec<Entry>,
    pub table: Vec<u32>,
    /// Words in each buffer of rows, in the limits and in the keys; and the number of sums.
    pub rows: [usize; 3],
    pub limits: usize,
    pub keys: usize,
    pub sums: usize,
    /// Where the outbox tells of each transform of each pair, in their order.
    pub outcomes: Vec<Outcome>,
    /// The sums and the cells in the outbox.
    pub reported_sums: usize,
    pub reported_cells: usize,
}

/// Hands out the next `len` places of something that has `used` so far.
fn take(used: &mut usize, len: usize) -> usize {
    std::mem::replace(used, *used + len)
}

/// A downsampled series of one pair: where its samples and its groups' sums start.
#[derive(Clone, Copy)]
struct Placed {
    samples: usize,
    sums: usize,
}

struct Builder<'a> {
    request: &'a Request<'a>,
    passes: Passes,
    /// The launches of the transforms that share the work buffers now, by their place in a route,
    /// and the words that those take.
    round: BTreeMap<(usize, Kernel, usize), Pieces>,
    used: usize,
    spans: Pieces,
    cells: Pieces,
}

impl Passes {
    pub fn new(request: &Request) -> Passes {
        let mut builder = Builder {
            request,
            passes: Passes::default(),
            round: BTreeMap::new(),
            used: request.zeros,
            spans: Pieces::default(),
            cells: Pieces::default(),
        };
        let (plan, pairs) = (request.plan, request.members.div_ceil(2));
        for run in plan.runs_within(request.transforms.clone(), request.words / pairs) {
            let numbers = plan.downsamplings_of(&run);
            let placed = builder.quantise(numbers.clone());
            let each = || {
                run.clone()
                    .flat_map(|index| (0..pairs).map(move |pair| (index, pair)))
            };
            let series = |index: usize, pair: usize| {
                placed[pair][plan.transforms[index].downsampling - numbers.start]
            };
            let mut totals = Pieces::default();
            let limits: Vec<_> = each()
                .map(|(index, pair)| builder.set_limits(&mut totals, index, series(index, pair)))
                .collect();
            builder.launch(Pass::SetLimits, totals);
            for ((index, pair), limits) in each().zip(limits) {
                builder.transform(index, series(index, pair), limits);
            }
            builder.end_round();
        }
        let mut passes = builder.passes;
        passes.reports = [builder.spans, builder.cells]
            .map(|pieces| pieces.append_to(&mut passes.table))
            .into();
        passes
    }
}

impl Builder<'_> {
    fn launch(&mut self, pass: Pass, pieces: Pieces) {
        let entry = pieces.append_to(&mut self.passes.table);
        self.passes.launches.push((pass, entry));
    }

    fn end_round(&mut self) {
        for ((_, kernel, source), pieces) in std::mem::take(&mut self.round) {
            self.launch(Pass::Run(kernel, source), pieces);
        }
        self.used = self.request.zeros;
    }

    /// The samples that one group of `quantise` makes.
    fn group_samples(&self) -> usize {
        ITEM_EDGES * self.request.group - 1
    }

    /// Makes the downsampled series with these `numbers`, and returns their places for each pair.
    /// An odd member out fills both halves of its words.
    fn quantise(&mut self, numbers: Range<usize>) -> Vec<Vec<Placed>> {
        let Request {
            plan,
            members,
            zeros,
            ..
        } = *self.request;
        let (len, each) = (plan.shape.nsamples, self.group_samples());
        let (mut pieces, mut used, mut all) = (Pieces::default(), zeros, Vec::new());
        for low in (0..members).step_by(2) {
            let place = |number: usize| Placed {
                samples: take(
                    &mut used,
                    plan.downsamplings[number].len.next_multiple_of(8),
                ),
                sums: take(
                    &mut self.passes.sums,
                    plan.downsamplings[number].len.div_ceil(each),
                ),
            };
            let placed: Vec<Placed> = numbers.clone().map(place).collect();
            let slices = len.div_ceil(SLICE);
            for slice in 0..slices {
                for (number, placed) in numbers.clone().zip(&placed) {
                    let (series, quantiser) = (
                        &plan.downsamplings[number],
                        &plan.screen().quantisers[number],
                    );
                    let [part, end] =
                        [slice, slice + 1].map(|slice| series.len.div_ceil(each) * slice / slices);
                    let record = records::Quantise {
                        target: placed.samples as u32,
                        len: series.len as u32,
                        part: part as u32,
                        sums: placed.sums as u32,
                        step: Long::new(series.step),
                        low: (low * len) as u32,
                        high: ((low + 1).min(members - 1) * len) as u32,
                        gain: quantiser.gain,
                        limit: quantiser.limit,
                    };
                    if part < end {
                        pieces.push(
                            end - part,
                            cost(&[40, end - part, each]),
                            record.onto([0; PIECE]),
                        );
                    }
                }
            }
            all.push(placed);
        }
        self.passes.rows[0] = self.passes.rows[0].max(used + OVERRUN);
        self.launch(Pass::Quantise, pieces);
        all
    }

    fn boxcars_of(&self, index: usize) -> u32 {
        (self.request.boxcars + index * self.request.plan.widths.len()) as u32
    }

    /// Adds the piece that sets a transform's limits. Returns where those go, and its totals' sum.
    fn set_limits(&mut self, pieces: &mut Pieces, index: usize, series: Placed) -> (usize, usize) {
        let (plan, transform) = (self.request.plan, &self.request.plan.transforms[index]);
        let limits = take(&mut self.passes.limits, records::Limits::END);
        let (sums, len) = (
            take(&mut self.passes.sums, 1),
            transform.filled * transform.bins,
        );
        let record = records::Total {
            samples: series.samples as u32,
            len: len as u32,
            parts: series.sums as u32,
            bins: transform.bins as u32,
            shift: plan.screen().quantisers[transform.downsampling].later_shift(),
            boxcars: self.boxcars_of(index),
            widths: plan.widths_of(transform).len() as u32,
            limits: limits as u32,
            sums: sums as u32,
        };
        let cost = 400 * self.request.group + 8 * len.div_ceil(self.group_samples());
        pieces.push(1, cost as f64, record.onto([0; PIECE]));
        (limits, sums)
    }

    /// Has the `count` sums from `first` on added up, and returns where the outcome is reported.
    fn report(&mut self, first: usize, count: usize) -> Range<usize> {
        let (groups, (first, count)) = (count.div_ceil(SPAN_SUMS), (first as u32, count as u32));
        let cost = cost(&[8, count as usize]) + cost(&[40, groups, self.request.group]);
        self.spans.push(
            groups,
            cost,
            records::Span { first, count }.onto([0; PIECE]),
        );
        take(&mut self.passes.reported_sums, groups)..self.passes.reported_sums
    }

    /// Room for `count` sums, which are reported as the next of `outcome`.
    fn sums_for(&mut self, outcome: &mut Outcome, count: usize) -> u32 {
        let first = take(&mut self.passes.sums, count);
        outcome.sums.push(self.report(first, count));
        first as u32
    }

    /// Adds the passes of one transform of one pair to the round.
    fn transform(&mut self, index: usize, series: Placed, (limits, totals): (usize, usize)) {
        let Request {
            plan,
            layout,
            words,
            ..
        } = *self.request;
        let transform = &plan.transforms[index];
        let mut requantisers = plan.screen().quantisers[transform.downsampling]
            .requantisers
            .iter();
        let route = layout.route(transform, requantisers.len());
        let needed = if route.len() > 1 {
            words_of(transform).next_multiple_of(8)
        } else {
            0
        };
        if self.used + needed > words.min(layout.round_words()) {
            self.end_round();
        }
        let (target, bins) = (take(&mut self.used, needed), transform.bins);
        let mut outcome = Outcome {
            sums: vec![self.report(totals, 1)],
            cells: 0..0,
        };
        let (mut source, mut input) = (
            0,
            records::Input::new(series.samples, bins, transform.filled),
        );
        let mut screen = records::Screen {
            bundles: transform.bundles() as u32,
            rows: transform.bundle_rows() as u32,
            scored: transform.scored as u32,
            boxcars: self.boxcars_of(index),
            widths: plan.widths_of(transform).len() as u32,
            limits: limits as u32,
            sums: 0,
            keys: 0,
        };
        for (place, &(kernel, radix)) in route.iter().enumerate() {
            let (group, piece) = (layout.group(kernel), input.onto([0; PIECE]));
            let rows = (input.filled as usize).next_multiple_of(radix) << input.levels;
            let mut pitch = None;
            let (groups, piece) = match kernel {
                Kernel::Fold {
                    lower,
                    requantises,
                    short_rows,
                    ..
                } => {
                    let next = match route[place + 1].0 {
                        Kernel::Fold { lower, .. } | Kernel::Screen { lower, .. } => lower,
                        _ => 1,
                    };
                    let pitch = *pitch.insert(tiled_pitch(bins, short_rows.is_some(), next));
                    let sizes = layout.fold_sizes(lower, short_rows).expect("it fitted");
                    let columns = pitch
                        .div_ceil(pitch.div_ceil(sizes.columns))
                        .next_multiple_of(8);
                    let (units, tiles) = (rows / radix, pitch.div_ceil(columns));
                    let groups = units.div_ceil(sizes.units.max(1)) * tiles;
                    let requantiser = requantises.then(|| requantisers.next()).flatten();
                    let record = records::Tiles {
                        target: target as u32,
                        pitch: pitch as u32,
                        units: units as u32,
                        tiles: tiles as u32,
                        columns: columns as u32,
                        shift: requantiser.map_or(0, |one| one.shift),
                        limit: requantiser.map_or(0, |one| one.limit),
                        sums: requantiser.map_or(0, |_| self.sums_for(&mut outcome, groups)),
                    };
                    (groups, record.onto(piece))
                }
                Kernel::Join => {
                    pitch = Some(bins);
                    let record = records::Join {
                        target: target as u32,
                        radix: radix as u32,
                        rows: rows as u32,
                    };
                    (
                        rows.div_ceil(group / PLAIN_LANES.min(group)),
                        record.onto(piece),
                    )
                }
                Kernel::Requantise => {
                    let &Requantiser { shift, limit } =
                        requantisers.next().expect("one for each pass");
                    let groups = (rows * bins).div_ceil(group * PLAIN_WORDS);
                    let record = records::Requantise {
                        start: input.start,
                        len: (rows * bins) as u32,
                        shift,
                        limit,
                        sums: self.sums_for(&mut outcome, groups * group),
                    };
                    (groups, record.onto([0; PIECE]))
                }
                Kernel::Screen { lower, most, .. } => {
                    let units = layout.screen_sizes(lower, most).expect("it fitted").units;
                    let groups = transform.bundles().div_ceil(units.max(1) * lower);
                    screen.sums = self.sums_for(&mut outcome, groups);
                    screen.keys = self.keys_for(&mut outcome, transform, 1, 2);
                    (groups, screen.onto(piece))
                }
                Kernel::ScreenPlain => {
                    screen.sums = self.sums_for(&mut outcome, transform.bundles());
                    screen.keys =
                        self.keys_for(&mut outcome, transform, transform.bundle_rows(), 3);
                    (transform.rows.div_ceil(group), screen.onto(piece))
                }
                Kernel::ScorePassed => (transform.rows.div_ceil(group), screen.onto(piece)),
            };
            let pieces = self.round.entry((place, kernel, source)).or_default();
            pieces.push(
                groups,
                cost(&[rows, bins, 4 + radix.ilog2() as usize]),
                piece,
            );
            if let Some(pitch) = pitch {
                source = target_after(source);
                input = input.after(radix, target, pitch);
                self.passes.rows[source] = self.passes.rows[source].max(self.used + OVERRUN);
            }
        }
        self.passes.outcomes.push(outcome);
    }

    /// Room for `sets` sets of keys, with `each` for every bundle. The first two sets are the
    /// members', and their cells are reported as those of `outcome`.
    fn keys_for(
        &mut self,
        outcome: &mut Outcome,
        transform: &Transform,
        each: usize,
        sets: usize,
    ) -> u32 {
        let (cell, bundles) = (self.request.plan.cell.unwrap_or(1), transform.bundles());
        let skipped = transform.first_bundle % cell;
        let parts = (skipped + bundles).div_ceil(cell);
        outcome.cells = take(&mut self.passes.reported_cells, parts)..self.passes.reported_cells;
        let record = records::Cells {
            keys: take(&mut self.passes.keys, sets * each * bundles) as u32,
            each: each as u32,
            bundles: bundles as u32,
            skipped: skipped as u32,
            out: outcome.cells.start as u32,
        };
        let groups = parts.div_ceil(self.request.group);
        self.cells.push(
            groups,
            cost(&[groups, self.request.group, 20 + 8 * each * cell]),
            record.onto([0; PIECE]),
        );
        record.keys
    }
}
