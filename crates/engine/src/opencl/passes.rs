//! The launches that score one chunk of trial periods, as plain data.

use std::collections::BTreeMap;
use std::ops::Range;

use pulsefold_core::plan::{RangePlan, Transform};

use super::layout::Layout;
use super::queue::cost;
use super::records::{self, Long, PIECE, Record};
use super::table::{Entry, Pieces};

/// One of the scorer's buffers. A transform's first pass reads the downsampled series, and the
/// others alternate between the two work buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Downsampled,
    Work(usize),
}

/// What a launch does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pass {
    Downsample,
    /// An index into the layout's folders, the buffer to read, and the work buffer to write.
    Fold(usize, Place, usize),
    /// An index into the layout's scorings, and the buffer to read.
    Score(usize, Place),
}

/// The words that the passes need in `Place::Downsampled` and in each `Place::Work`.
pub type Sizes = [usize; 3];

/// The launches of a chunk in order, the table of work that they read, and the room that they need.
pub struct Passes {
    pub launches: Vec<(Pass, Entry)>,
    pub table: Vec<u32>,
    pub sizes: Sizes,
}

/// What the passes must keep to.
pub struct Limits {
    /// Words of zeros that each buffer starts with.
    pub zeros: usize,
    /// Words that a buffer should stay within.
    pub words: usize,
    /// Samples that a group downsamples.
    pub group_samples: usize,
}

/// Words from one row to the next in the work buffers, where each row starts on a 32-byte memory
/// sector.
fn pitch(transform: &Transform) -> usize {
    transform.bins.next_multiple_of(8)
}

/// Words that the largest transform of `plan` takes in a buffer.
pub fn largest(plan: &RangePlan) -> usize {
    let downsamplings = plan
        .downsamplings
        .iter()
        .map(|downsampling| downsampling.len);
    plan.transforms
        .iter()
        .map(|t| t.rows * pitch(t))
        .chain(downsamplings)
        .max()
        .unwrap_or(0)
}

/// The launches of a round: transforms that fit in the work buffers together. The key is the number
/// of passes still to follow, so the launches sort into the order in which they run.
type Round = BTreeMap<(std::cmp::Reverse<usize>, Pass), Pieces>;

/// What is to be scored.
pub struct Request<'a> {
    pub plan: &'a RangePlan,
    pub layout: &'a Layout,
    pub rows: Range<usize>,
    pub members: usize,
    /// Where the range's factors start.
    pub factors: usize,
}

impl Passes {
    pub fn new(request: &Request, limits: &Limits) -> Passes {
        let Request {
            plan,
            layout,
            members,
            ..
        } = *request;
        let mut passes = Passes {
            launches: Vec::new(),
            table: Vec::new(),
            sizes: [limits.zeros; 3],
        };
        for run in plan.runs_within(plan.transforms_of(&request.rows), limits.words / members) {
            let downsamplings = plan.downsamplings_of(&run);
            let starts = passes.downsample(request, downsamplings.clone(), limits);
            let (mut round, mut used) = (Round::new(), 0);
            for (member, index) in
                (0..members).flat_map(|member| run.clone().map(move |index| (member, index)))
            {
                let transform = &plan.transforms[index];
                let words = transform.rows * pitch(transform);
                if used + words > limits.words.min(layout.round_words) {
                    passes.close(&mut round);
                    used = 0;
                }
                let downsampled = starts
                    [member * downsamplings.len() + transform.downsampling - downsamplings.start];
                let folds = add(
                    &mut round,
                    request,
                    member,
                    index,
                    Places {
                        downsampled,
                        work: limits.zeros + used,
                    },
                );
                if folds > 0 {
                    used += words;
                    for size in &mut passes.sizes[1..=folds.min(2)] {
                        *size = (*size).max(limits.zeros + used);
                    }
                }
            }
            passes.close(&mut round);
        }
        passes
    }

    /// Adds the launch that makes the series `downsamplings` of each member, and returns where each
    /// of them starts.
    fn downsample(
        &mut self,
        request: &Request,
        downsamplings: Range<usize>,
        limits: &Limits,
    ) -> Vec<usize> {
        let (mut pieces, mut starts, mut end) = (Pieces::default(), Vec::new(), limits.zeros);
        for member in 0..request.members {
            for downsampling in &request.plan.downsamplings[downsamplings.clone()] {
                let record = records::Downsample {
                    target: end as u32,
                    len: downsampling.len as u32,
                    step: Long::new(downsampling.step),
                    sum: (member * request.plan.shape.nsamples) as u32,
                };
                pieces.push(
                    downsampling.len.div_ceil(limits.group_samples),
                    cost(&[30, downsampling.len]),
                    record.onto([0; PIECE]),
                );
                starts.push(end);
                end += downsampling.len;
            }
        }
        self.sizes[0] = self.sizes[0].max(end);
        self.launches
            .push((Pass::Downsample, pieces.append_to(&mut self.table)));
        starts
    }

    /// Appends the launches of `round`, and empties it.
    fn close(&mut self, round: &mut Round) {
        for ((_, pass), pieces) in std::mem::take(round) {
            self.launches
                .push((pass, pieces.append_to(&mut self.table)));
        }
    }
}

/// Where a transform's rows start among the downsampled series, and in the work buffers.
#[derive(Clone, Copy)]
struct Places {
    downsampled: usize,
    work: usize,
}

/// Adds the passes of one member's transform number `index` to `round`, and returns how many of
/// them only fold.
fn add(round: &mut Round, request: &Request, member: usize, index: usize, places: Places) -> usize {
    let Request {
        plan,
        layout,
        ref rows,
        factors,
        ..
    } = *request;
    let transform = &plan.transforms[index];
    let (bins, widths) = (transform.bins, plan.widths.len());
    let route = layout.route(index, transform.rows);
    // Which buffer the pass `height` passes before the last reads, where, and with what pitch.
    let source = |height: usize| match height == route.folders.len() {
        true => (Place::Downsampled, places.downsampled, bins),
        false => (Place::Work(height % 2), places.work, pitch(transform)),
    };
    let mut push = |height: usize, pass: Pass, groups: usize, cost: f64, piece: [u32; PIECE]| {
        let (_, start, pitch) = source(height);
        let input = records::Pass {
            source: start as u32,
            source_pitch: pitch as u32,
            rows: transform.rows as u32,
            bins: bins as u32,
        };
        let pieces = round.entry((std::cmp::Reverse(height), pass)).or_default();
        pieces.push(groups, cost, input.onto(piece));
    };

    let (scoring, wanted) = (&layout.scorings[route.scoring], transform.rows_within(rows));
    let groups = match scoring.rows {
        Some(rows) => wanted.len().div_ceil(rows),
        None => (wanted.len() * widths).div_ceil(scoring.source.group),
    };
    let end = (transform.rows * bins) as u64 * plan.downsamplings[transform.downsampling].step;
    let first_score =
        member * widths * rows.len() + transform.first_row + wanted.start - rows.start;
    let record = records::Score {
        first: wanted.start as u32,
        count: wanted.len() as u32,
        scores: first_score as u32,
        factors: (factors + index * widths) as u32,
        end: Long::new(end),
        sum: (member * plan.shape.nsamples) as u32,
    };
    let scoring_cost = cost(&[wanted.len(), bins, 3 * widths + (4 << scoring.levels)]);
    push(
        0,
        Pass::Score(route.scoring, source(0).0),
        groups,
        scoring_cost,
        record.onto([0; PIECE]),
    );

    let mut depth = scoring.levels;
    for (height, &number) in (1..).zip(&route.folders) {
        let folder = &layout.folders[number];
        let (spans, span) = folder.spans(transform.rows.div_ceil(1 << depth));
        let (tiles, columns) = folder.tiles(bins);
        let record = records::Fold {
            target: places.work as u32,
            target_pitch: pitch(transform) as u32,
            depth,
            spans: spans as u32,
            span: span as u32,
            tiles: tiles as u32,
            columns: columns as u32,
        };
        let cost = cost(&[transform.rows, bins, 8 * folder.levels() as usize]);
        push(
            height,
            Pass::Fold(number, source(height).0, (height - 1) % 2),
            (spans * tiles) << depth,
            cost,
            record.onto([0; PIECE]),
        );
        depth += folder.levels();
    }
    route.folders.len()
}
