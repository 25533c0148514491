//! Folding and scoring on the device, and bringing back what the peak finder needs.

use std::ops::Range;
use std::sync::Arc;

use pulsefold_core::plan::{Factor, SeriesPlan};
use pulsefold_opencl::{Buffer, Fault, Work};

use super::chunk_cache::ChunkCache;
use super::kernels::{self, Program};
use super::passes::{Limits, Pass, Passes, Place, Request, Sizes};
use super::program::Built;
use super::queue::{CheckedQueue, Launch, Room, cost};
use super::records::{Record, TILE, TileSummary};
use super::table::Entry;
use crate::stages::{Point, Quartiles, Summary};

/// All that decides the launches of a chunk, for one plan.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ChunkKey {
    pub range: usize,
    pub rows: Range<usize>,
    pub members: usize,
}

/// The buffers and tables that take running sums to scores.
#[derive(Default)]
pub struct Scorer {
    /// The downsampled series, then the two buffers that the passes alternate between.
    places: [Room; 3],
    /// Words of zeros at the start of each of those.
    zeros: usize,
    /// The factors of all ranges, and the index at which each range's start.
    factors: Room,
    first_factors: Vec<usize>,
    /// The boxcar widths of each range.
    widths: Vec<Room>,
    chunks: ChunkCache<ChunkKey, Chunk>,
    scores: Room,
    /// The columns whose quartiles are wanted.
    chosen_columns: Room,
}

/// The launches of a chunk, ready to queue.
struct Chunk {
    launches: Vec<Prepared>,
    table: Room,
    sizes: Sizes,
}

struct Prepared {
    pass: Pass,
    entry: Entry,
    /// The program of a pass that folds or scores, and the trial periods that one group takes.
    program: Option<(Arc<Built>, usize)>,
}

impl Scorer {
    /// Uploads the tables for series of another shape.
    pub fn adopt(&mut self, queue: &mut CheckedQueue, plan: &SeriesPlan) -> Result<(), Fault> {
        let bins = plan.ranges.iter().map(|range| range.search.bins_max);
        let zeros = bins.max().unwrap_or(0).next_multiple_of(32);
        if zeros != self.zeros {
            *self = Scorer {
                zeros,
                ..Scorer::default()
            };
        }
        self.chunks.clear();
        let mut factors: Vec<Factor> = Vec::new();
        self.first_factors.clear();
        self.widths.resize_with(plan.ranges.len(), Room::default);
        for (range, widths) in plan.ranges.iter().zip(&mut self.widths) {
            self.first_factors.push(factors.len());
            factors.extend(&range.factors);
            queue.upload(widths, &range.widths)?;
        }
        queue.upload(&mut self.factors, bytemuck::cast_slice(&factors))
    }

    /// Plans a chunk, uploads its table and builds its programs, unless that was done before.
    fn prepare(
        &mut self,
        queue: &mut CheckedQueue,
        plan: &SeriesPlan,
        key: &ChunkKey,
    ) -> Result<Arc<Chunk>, Fault> {
        if let Some(chunk) = self.chunks.get(key) {
            return Ok(chunk);
        }
        let (device, plan) = (queue.device, &plan.ranges[key.range]);
        let layout = device.layouts[key.range].of_science_1();
        let limits = Limits {
            zeros: self.zeros,
            words: device.work_words,
            group_samples: 4 * device.group - 1,
        };
        let request = Request {
            plan,
            layout,
            rows: key.rows.clone(),
            members: key.members,
            factors: self.first_factors[key.range],
        };
        let passes = Passes::new(&request, &limits);
        self.chunks
            .make_room(passes.table.len(), device.work_words / 2);
        let mut chunk = Chunk {
            launches: Vec::new(),
            table: Room::default(),
            sizes: passes.sizes,
        };
        queue.upload(&mut chunk.table, &passes.table)?;
        for (pass, entry) in passes.launches {
            let program = match pass {
                Pass::Downsample => None,
                Pass::Fold(index, ..) => {
                    let folder = &layout.folders[index];
                    Some((device.programs.get(&folder.source)?, folder.step.2))
                }
                Pass::Score(index, _) => {
                    let scoring = &layout.scorings[index];
                    let one_score_each = scoring.source.group.div_ceil(plan.widths.len());
                    let periods = scoring.rows.unwrap_or(one_score_each);
                    Some((device.programs.get(&scoring.source)?, periods))
                }
            };
            chunk.launches.push(Prepared {
                pass,
                entry,
                program,
            });
        }
        Ok(self.chunks.insert(key, chunk))
    }

    /// Queues the launches that score a chunk from the running sums in `sum`.
    pub fn score(
        &mut self,
        queue: &mut CheckedQueue,
        plan: &SeriesPlan,
        key: &ChunkKey,
        sum: &Buffer,
    ) -> Result<Columns<'_>, Fault> {
        let chunk = self.prepare(queue, plan, key)?;
        for (room, &words) in self.places.iter_mut().zip(&chunk.sizes) {
            if room.reserve(queue.device, words)? {
                queue.write(room.buffer(), self.zeros, |words| words.fill(0))?;
            }
        }
        let (column_len, width_count) = (key.rows.len(), plan.ranges[key.range].widths.len());
        self.scores
            .reserve(queue.device, key.members * width_count * column_len)?;

        let place = |place: Place| match place {
            Place::Downsampled => self.places[0].buffer(),
            Place::Work(index) => self.places[1 + index].buffer(),
        };
        let (table, len) = (chunk.table.buffer(), plan.searched().nsamples);
        let (factors, scores) = (self.factors.buffer(), self.scores.buffer());
        for Prepared {
            pass,
            entry,
            program,
        } in &chunk.launches
        {
            let Entry {
                pieces,
                hints,
                groups,
                cost,
            } = *entry;
            let work = |built: &Built, periods: usize, stage, fetch| Work {
                groups: 0..groups as u32,
                group_size: built.group,
                cost,
                elements_per_group: periods as u32,
                fetch,
                stage,
            };
            match (*pass, program) {
                (Pass::Fold(_, source, target), Some((built, periods))) => {
                    let work = match source {
                        Place::Downsampled => work(built, *periods, "fold, first pass", true),
                        Place::Work(_) => work(built, *periods, "fold, middle passes", false),
                    };
                    let (source, target) = (place(source), place(Place::Work(target)));
                    if built.program == Program::FoldPlain {
                        let call = kernels::FoldPlain {
                            table,
                            pieces,
                            hints,
                            source,
                            target,
                        };
                        queue.launch_from(built, call, work)?;
                    } else {
                        let call = kernels::FoldTiles {
                            table,
                            pieces,
                            hints,
                            source,
                            target,
                        };
                        queue.launch_from(built, call, work)?;
                    }
                }
                (Pass::Score(_, source), Some((built, periods))) => {
                    let work = work(built, *periods, "last pass and boxcars", false);
                    let (source, widths) = (place(source), self.widths[key.range].buffer());
                    if built.program == Program::ScorePlain {
                        let call = kernels::ScorePlain {
                            table,
                            pieces,
                            hints,
                            source,
                            sum,
                            len,
                            factors,
                            scores,
                            column_len,
                            widths,
                            width_count,
                        };
                        queue.launch_from(built, call, work)?;
                    } else {
                        let call = kernels::ScoreTiles {
                            table,
                            pieces,
                            hints,
                            source,
                            sum,
                            len,
                            factors,
                            scores,
                            column_len,
                        };
                        queue.launch_from(built, call, work)?;
                    }
                }
                _ => {
                    let downsampled = place(Place::Downsampled);
                    queue.launch(
                        kernels::Downsample {
                            table,
                            pieces,
                            hints,
                            sum,
                            len,
                            downsampled,
                        },
                        Launch {
                            stage: "downsample",
                            groups,
                            cost,
                        },
                    )?;
                }
            }
        }
        Ok(Columns {
            scores,
            rows: column_len,
            widths: width_count,
            count: key.members * width_count,
            chosen: &mut self.chosen_columns,
        })
    }
}

/// The scores of a chunk on the device: `count` columns of `rows`, `widths` for each member.
pub struct Columns<'a> {
    scores: &'a Buffer,
    rows: usize,
    widths: usize,
    count: usize,
    chosen: &'a mut Room,
}

impl<'a> Columns<'a> {
    /// One column of `rows` for each of `members`.
    pub fn of_members(
        scores: &'a Buffer,
        rows: usize,
        members: usize,
        chosen: &'a mut Room,
    ) -> Self {
        Columns {
            scores,
            rows,
            widths: 1,
            count: members,
            chosen,
        }
    }

    /// The summary of each member. It reads each tile's highest score and digest, and then the
    /// tiles with a score above `floor`. `first_row` is the chunk's first trial period.
    pub fn summarise(
        &self,
        queue: &mut CheckedQueue,
        first_row: usize,
        floor: i32,
    ) -> Result<Vec<Summary>, Fault> {
        let Columns {
            scores,
            rows,
            widths,
            count,
            ..
        } = *self;
        let each = rows.div_ceil(TILE);
        let launch = Launch {
            stage: "peaks",
            groups: each * count,
            cost: cost(&[20, each, count, TILE]),
        };
        let words = queue.ask(launch.groups * TileSummary::END, |queue, out| {
            queue.launch(
                kernels::Summarise {
                    scores,
                    rows,
                    first_row,
                    widths,
                    out,
                },
                launch,
            )
        })?;
        let empty = Summary {
            digest: 0,
            points: vec![Vec::new(); widths],
        };
        let mut summaries = vec![empty; count / widths];
        let mut high = Vec::new();
        let tiles: &[TileSummary] = bytemuck::cast_slice(&words);
        for (index, tile) in tiles.iter().enumerate() {
            // The scoring kernels mark a row whose sum is wrong with a score beyond the limit.
            if tile.highest > Factor::LIMIT {
                return Err(Fault::wrong_answer(
                    "the rows of a transform do not all have its sum",
                ));
            }
            let digest = &mut summaries[index / each / widths].digest;
            *digest = digest.wrapping_add(tile.digest.get());
            if tile.highest > floor {
                high.push((index / each, index % each * TILE));
            }
        }
        let starts: Vec<u32> = high
            .iter()
            .map(|(column, row)| (column * rows + row) as u32)
            .collect();
        let fetched = queue.fetch_tiles(scores, count * rows, &starts)?;
        for ((column, first), tile) in high.into_iter().zip(fetched.chunks(TILE)) {
            let points = (first..rows)
                .zip(tile)
                .map(|(row, &score)| Point((first_row + row) as u32, score));
            summaries[column / widths].points[column % widths]
                .extend(points.filter(|point| point.1 > floor));
        }
        Ok(summaries)
    }

    /// For each of `columns`, the quartiles of the first `count` runs of `len` scores.
    pub fn quartiles(
        &mut self,
        queue: &mut CheckedQueue,
        columns: &[usize],
        len: usize,
        count: usize,
    ) -> Result<Vec<Quartiles>, Fault> {
        let chosen: Vec<u32> = columns.iter().map(|&column| column as u32).collect();
        self.chosen.reserve(queue.device, self.count)?;
        queue.upload(self.chosen, &chosen)?;
        let groups = columns.len() * count;
        let launch = Launch {
            stage: "peaks",
            groups,
            cost: cost(&[150, groups, len + 4 * queue.device.group]),
        };
        let (scores, rows, columns) = (self.scores, self.rows, self.chosen.buffer());
        let words = queue.ask(groups * size_of::<Quartiles>() / 4, |queue, out| {
            queue.launch(
                kernels::Quartiles {
                    scores,
                    rows,
                    columns,
                    len,
                    count,
                    out,
                },
                launch,
            )
        })?;
        Ok(bytemuck::cast_slice(&words).to_vec())
    }

    /// A member's score at each width, for the trial period with index `row` in the chunk.
    pub fn row(
        &self,
        queue: &mut CheckedQueue,
        member: usize,
        row: usize,
    ) -> Result<Vec<i32>, Fault> {
        let columns = member * self.widths..(member + 1) * self.widths;
        let starts: Vec<u32> = columns
            .map(|column| (column * self.rows + row) as u32)
            .collect();
        let tiles = queue.fetch_tiles(self.scores, self.count * self.rows, &starts)?;
        Ok(tiles.into_iter().step_by(TILE).collect())
    }

    /// All the scores, column after column.
    pub fn all(&self, queue: &mut CheckedQueue) -> Result<Vec<i32>, Fault> {
        queue.fetch(self.scores, 0..self.count * self.rows)
    }
}
