//! The launches that score one unit of trial periods, as plain data.

use std::collections::BTreeMap;
use std::ops::Range;

use super::layout::Layout;
use super::table::{Entry, Pieces, halves};
use pulsefold_core::plan::{RangePlan, Transform};

/// Which of a lane's buffers a pass reads. It writes `Work(0)` unless it reads that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Stages,
    Work(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pass {
    Downsample,
    /// With an index into the layout's folders, and the work buffer to write.
    Fold(usize, Place, usize),
    /// With an index into the layout's scorings.
    Score(usize, Place),
}

/// The words that the passes need in `Place::Stages` and in each `Place::Work`.
pub type Sizes = [usize; 3];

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
    pub stage_chunk: usize,
}

/// Rows in the work buffers start on whole memory sectors.
fn pitch(transform: &Transform) -> usize {
    transform.bins.next_multiple_of(8)
}

/// Words that the largest transform of `plan` takes in a buffer.
pub fn largest(plan: &RangePlan) -> usize {
    let stages = plan.stages.iter().map(|stage| stage.len);
    plan.transforms
        .iter()
        .map(|t| t.rows * pitch(t))
        .chain(stages)
        .max()
        .unwrap_or(0)
}

/// The launches of one batch of transforms, keyed so that they sort into the order they run in.
type Batch = BTreeMap<(std::cmp::Reverse<usize>, Pass), Pieces>;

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
        for run in plan.stage_runs(plan.transforms_of(&request.rows), limits.words / members) {
            let stages = plan.stages_of(&run);
            let starts = passes.downsample(request, stages.clone(), limits);
            let (mut batch, mut used) = (Batch::new(), 0);
            for (member, index) in
                (0..members).flat_map(|member| run.clone().map(move |index| (member, index)))
            {
                let transform = &plan.transforms[index];
                let words = transform.rows * pitch(transform);
                if used + words > limits.words.min(layout.batch) {
                    passes.close(&mut batch);
                    used = 0;
                }
                let stage = starts[member * stages.len() + transform.stage - stages.start];
                let folds = add(
                    &mut batch,
                    request,
                    member,
                    index,
                    Places {
                        stage,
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
            passes.close(&mut batch);
        }
        passes
    }

    /// Returns where each stage of each member starts.
    fn downsample(
        &mut self,
        request: &Request,
        stages: Range<usize>,
        limits: &Limits,
    ) -> Vec<usize> {
        let (mut pieces, mut starts, mut end) = (Pieces::default(), Vec::new(), limits.zeros);
        for member in 0..request.members {
            for stage in &request.plan.stages[stages.clone()] {
                let [low, high] = halves(stage.step);
                let fields = [
                    end,
                    stage.len,
                    low,
                    high,
                    member * request.plan.shape.nsamples,
                ];
                pieces.push(
                    stage.len.div_ceil(limits.stage_chunk),
                    30 * stage.len,
                    &fields,
                );
                starts.push(end);
                end += stage.len;
            }
        }
        self.sizes[0] = self.sizes[0].max(end);
        self.launches
            .push((Pass::Downsample, pieces.append_to(&mut self.table)));
        starts
    }

    fn close(&mut self, batch: &mut Batch) {
        for ((_, pass), pieces) in std::mem::take(batch) {
            self.launches
                .push((pass, pieces.append_to(&mut self.table)));
        }
    }
}

/// Where a transform's rows start in its stage's buffer and in the work buffers.
#[derive(Clone, Copy)]
struct Places {
    stage: usize,
    work: usize,
}

/// Adds the passes of one member's transform `index`, in the layouts of `kernels/tree.cl`, and returns how many
/// of them fold.
fn add(batch: &mut Batch, request: &Request, member: usize, index: usize, places: Places) -> usize {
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
    // What the pass `height` below the last reads, and the fields that describe it.
    let source = |height: usize| match height == route.folders.len() {
        true => (Place::Stages, [places.stage, bins, transform.rows, bins]),
        false => (
            Place::Work(height % 2),
            [places.work, pitch(transform), transform.rows, bins],
        ),
    };
    let mut push = |height: usize, pass: Pass, groups: usize, cost: usize, fields: &[usize]| {
        let pieces = batch.entry((std::cmp::Reverse(height), pass)).or_default();
        pieces.push(groups, cost, &[&source(height).1[..], fields].concat());
    };

    let (scoring, wanted) = (&layout.scorings[route.scoring], transform.rows_within(rows));
    let groups = match scoring.rows {
        Some(rows) => wanted.len().div_ceil(rows),
        None => (wanted.len() * widths).div_ceil(scoring.source.group),
    };
    let [low, high] = halves((transform.rows * bins) as u64 * plan.stages[transform.stage].step);
    let first_score =
        member * widths * rows.len() + transform.first_row + wanted.start - rows.start;
    let fields = [
        wanted.start,
        wanted.len(),
        first_score,
        factors + index * widths,
        low,
        high,
        member * plan.shape.nsamples,
    ];
    let cost = wanted.len() * bins * (3 * widths + (4 << scoring.levels));
    push(
        0,
        Pass::Score(route.scoring, source(0).0),
        groups,
        cost,
        &fields,
    );

    let mut depth = scoring.levels;
    for (height, &number) in (1..).zip(&route.folders) {
        let folder = &layout.folders[number];
        let (spans, span) = folder.spans(transform.rows.div_ceil(1 << depth));
        let (tiles, columns) = folder.tiles(bins);
        let fields = [
            places.work,
            pitch(transform),
            depth as usize,
            spans,
            span,
            tiles,
            columns,
        ];
        let cost = transform.rows * bins * 8 * folder.levels() as usize;
        push(
            height,
            Pass::Fold(number, source(height).0, (height - 1) % 2),
            (spans * tiles) << depth,
            cost,
            &fields,
        );
        depth += folder.levels();
    }
    route.folders.len()
}
