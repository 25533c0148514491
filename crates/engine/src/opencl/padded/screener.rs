//! Screening transforms on the device, and bringing back what they found.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use pulsefold_core::plan::{ScoredRange, SeriesPlan};
use pulsefold_opencl::{Buffer, Fault, Work};

use super::passes::{OVERRUN, Pass, Passes, Request, target_after};
use super::report::Outbox;
use crate::opencl::chunk_cache::ChunkCache;
use crate::opencl::kernels;
use crate::opencl::padded_layout::Kernel;
use crate::opencl::program::Built;
use crate::opencl::queue::{CheckedQueue, Launch, Room};
use crate::opencl::table::Entry;
use crate::screened::Screened;

/// All that decides the launches of a chunk, for one plan.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ChunkKey {
    pub range: usize,
    pub transforms: Range<usize>,
    pub members: usize,
}

/// The buffers and tables that take running sums to the best scores of cells.
#[derive(Default)]
pub struct Screener {
    /// The samples, then the two buffers that the passes alternate between.
    rows: [Room; 3],
    /// Words of zeros at the start of each of those.
    zeros: usize,
    /// The factor, the level and the width of each boxcar of each transform of all ranges, and the
    /// index at which each range's start.
    boxcars: Room,
    first_boxcars: Vec<usize>,
    limits: Room,
    sums: Room,
    keys: Room,
    chunks: ChunkCache<ChunkKey, Chunk>,
}

/// The launches of a chunk, ready to queue.
struct Chunk {
    passes: Passes,
    table: Room,
    /// Each kernel's program, and the rows that one of its groups takes.
    programs: HashMap<Kernel, (Arc<Built>, usize)>,
}

fn launch(stage: &'static str, entry: &Entry) -> Launch {
    Launch {
        stage,
        groups: entry.groups,
        cost: entry.cost,
    }
}

impl Screener {
    /// Uploads the tables for series of another shape.
    pub fn adopt(&mut self, queue: &mut CheckedQueue, plan: &SeriesPlan) -> Result<(), Fault> {
        let bins = plan.ranges.iter().map(|range| range.search.bins_max);
        let zeros = bins.max().unwrap_or(0).next_multiple_of(32) + OVERRUN;
        if zeros != self.zeros {
            (self.zeros, self.rows) = (zeros, Default::default());
        }
        self.chunks.clear();
        let mut boxcars: Vec<[i32; 4]> = Vec::new();
        self.first_boxcars.clear();
        for range in &plan.ranges {
            self.first_boxcars.push(boxcars.len());
            let each =
                (range.factors.iter().zip(&range.screen().levels)).zip(range.widths.iter().cycle());
            boxcars.extend(each.map(|((factor, &level), &width)| {
                [factor.boxcar, factor.total, level, width as i32]
            }));
        }
        queue.upload(&mut self.boxcars, bytemuck::cast_slice(&boxcars))
    }

    /// Plans a chunk, uploads its table and builds its programs, unless that was done before.
    fn prepare(
        &mut self,
        queue: &mut CheckedQueue,
        plan: &ScoredRange,
        key: &ChunkKey,
    ) -> Result<Arc<Chunk>, Fault> {
        if let Some(chunk) = self.chunks.get(key) {
            return Ok(chunk);
        }
        let device = queue.device;
        let layout = device.layouts[key.range].of_science_2();
        let mut passes = Passes::new(&Request {
            plan,
            layout,
            transforms: key.transforms.clone(),
            members: key.members,
            boxcars: self.first_boxcars[key.range],
            zeros: self.zeros,
            words: device.work_words,
            group: device.group,
        });
        let (words, mut table) = (std::mem::take(&mut passes.table), Room::default());
        let most = (device.work_words / 2).min(1 << 24);
        self.chunks.make_room(words.len(), most);
        queue.upload(&mut table, &words)?;
        let mut programs = HashMap::new();
        for (pass, _) in &passes.launches {
            if let &Pass::Run(kernel, _) = pass
                && !programs.contains_key(&kernel)
            {
                let built = device.programs.get(&layout.source(kernel))?;
                programs.insert(kernel, (built, layout.rows_in_group(kernel)));
            }
        }
        let chunk = Chunk {
            passes,
            table,
            programs,
        };
        Ok(self.chunks.insert(key, chunk))
    }

    /// What the transforms of a chunk of `plan` find in each of the running sums in `sum`.
    pub fn screen(
        &mut self,
        queue: &mut CheckedQueue,
        plan: &ScoredRange,
        key: &ChunkKey,
        sum: &Buffer,
    ) -> Result<Vec<Vec<Screened>>, Fault> {
        let (chunk, device) = (self.prepare(queue, plan, key)?, queue.device);
        let passes = &chunk.passes;
        for (room, &words) in self.rows.iter_mut().zip(&passes.rows) {
            if room.reserve(device, words.max(self.zeros))? {
                queue.write(room.buffer(), self.zeros, |words| words.fill(0))?;
            }
        }
        self.limits.reserve(device, passes.limits)?;
        self.sums.reserve(device, 4 * passes.sums)?;
        self.keys.reserve(device, passes.keys)?;
        for (pass, entry) in &passes.launches {
            self.launch(queue, &chunk, *pass, entry, (sum, plan.shape.nsamples))?;
        }

        let (table, sums, keys) = (chunk.table.buffer(), self.sums.buffer(), self.keys.buffer());
        let words = queue.ask(
            4 * (passes.reported_sums + passes.reported_cells),
            |queue, out| {
                let Entry { pieces, hints, .. } = passes.reports[0];
                queue.launch(
                    kernels::AddSums {
                        table,
                        pieces,
                        hints,
                        sums,
                        out,
                    },
                    launch("peaks", &passes.reports[0]),
                )?;
                let Entry { pieces, hints, .. } = passes.reports[1];
                let (cell, start) = (plan.cell.unwrap_or(1), 2 * passes.reported_sums);
                let call = kernels::BestOfCells {
                    table,
                    pieces,
                    hints,
                    keys,
                    cell,
                    start,
                    out,
                };
                queue.launch(call, launch("peaks", &passes.reports[1]))
            },
        )?;
        let (sums, cells) = bytemuck::cast_slice(&words).split_at(passes.reported_sums);
        let (outbox, pairs) = (Outbox { sums, cells }, key.members.div_ceil(2));
        let of_member = |member: usize| {
            let outcomes = passes.outcomes[member / 2..].iter().step_by(pairs);
            let each = key.transforms.clone().zip(outcomes);
            each.map(|(index, outcome)| outcome.read(&outbox, plan, index, member % 2))
                .collect()
        };
        (0..key.members).map(of_member).collect()
    }

    /// Queues one pass of `chunk`, whose running sums of `len` words each are in `sum`.
    fn launch(
        &self,
        queue: &mut CheckedQueue,
        chunk: &Chunk,
        pass: Pass,
        entry: &Entry,
        (sum, len): (&Buffer, usize),
    ) -> Result<(), Fault> {
        let (table, samples, Entry { pieces, hints, .. }) =
            (chunk.table.buffer(), self.rows[0].buffer(), *entry);
        let [boxcars, limits, sums, keys] =
            [&self.boxcars, &self.limits, &self.sums, &self.keys].map(Room::buffer);
        let (kernel, place) = match pass {
            Pass::Quantise => {
                let call = kernels::Quantise {
                    table,
                    pieces,
                    hints,
                    sum,
                    len,
                    samples,
                    sums,
                };
                return queue.launch(call, launch("downsample", entry));
            }
            Pass::SetLimits => {
                let call = kernels::SetLimits {
                    table,
                    pieces,
                    hints,
                    samples,
                    boxcars,
                    sums,
                    limits,
                };
                return queue.launch(call, launch("downsample, totals", entry));
            }
            Pass::Run(kernel, place) => (kernel, place),
        };
        let (source, target) = (
            self.rows[place].buffer(),
            self.rows[target_after(place)].buffer(),
        );
        let (built, rows) = &chunk.programs[&kernel];
        let (stage, fetch) = match (kernel, place) {
            (Kernel::Fold { .. } | Kernel::Join, 0) => ("fold, first pass", true),
            (Kernel::Fold { .. } | Kernel::Join | Kernel::Requantise, _) => {
                ("fold, middle passes", false)
            }
            _ => ("last pass and boxcars", false),
        };
        let work = Work {
            groups: 0..entry.groups as u32,
            group_size: built.group,
            cost: entry.cost,
            elements_per_group: *rows as u32,
            fetch,
            stage,
        };
        match kernel {
            Kernel::Fold { .. } => queue.launch_from(
                built,
                kernels::FoldPairs {
                    table,
                    pieces,
                    hints,
                    source,
                    target,
                    sums,
                },
                work,
            ),
            Kernel::Join => queue.launch_from(
                built,
                kernels::JoinPlain {
                    table,
                    pieces,
                    hints,
                    source,
                    target,
                },
                work,
            ),
            Kernel::Requantise => queue.launch_from(
                built,
                kernels::RequantisePlain {
                    table,
                    pieces,
                    hints,
                    rows: source,
                    sums,
                },
                work,
            ),
            Kernel::Screen { .. } => {
                let call = kernels::ScreenPairs {
                    table,
                    pieces,
                    hints,
                    source,
                    boxcars,
                    limits,
                    sums,
                    keys,
                };
                queue.launch_from(built, call, work)
            }
            Kernel::ScreenPlain => {
                let call = kernels::ScreenPlain {
                    table,
                    pieces,
                    hints,
                    source,
                    boxcars,
                    limits,
                    sums,
                    keys,
                };
                queue.launch_from(built, call, work)
            }
            Kernel::ScorePassed => queue.launch_from(
                built,
                kernels::ScorePassed {
                    table,
                    pieces,
                    hints,
                    source,
                    boxcars,
                    keys,
                },
                work,
            ),
        }
    }
}
