//! Folding and scoring on the device, and bringing back what the peaks need.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::device::{Built, Source};
use super::link::{Link, Room, Step, TILE, number};
use super::passes::{Limits, Pass, Passes, Place, Request, Sizes};
use super::table::Entry;
use crate::interface::{Point, Quartiles, Summary};
use pulsefold_core::plan::{Factor, SeriesPlan};
use pulsefold_opencl::{Arg, Buffer, Fault, Work};

/// A range's number, some of its trial periods, and the members in the gang.
pub type UnitKey = (usize, Range<usize>, usize);

#[derive(Default)]
pub struct Scorer {
    /// The stages, then the two buffers that the passes alternate between.
    places: [Room; 3],
    zeros: usize,
    /// Of all ranges, and where each range's start.
    factors: Room,
    first_factors: Vec<usize>,
    widths: Vec<Room>,
    /// Every trial runs the same units, so their tables stay on the device.
    units: HashMap<UnitKey, Arc<Unit>>,
    table_words: usize,
    /// `len` scores in columns of `rows`, with `width_count` columns for each member.
    scores: Room,
    rows: usize,
    len: usize,
    width_count: usize,
    chosen_columns: Room,
}

struct Unit {
    launches: Vec<Launch>,
    table: Room,
    sizes: Sizes,
}

struct Launch {
    pass: Pass,
    entry: Entry,
    /// `None` for `Pass::Downsample`.
    kernel: Option<(Source, Arc<Built>)>,
    elements_per_group: usize,
}

impl Scorer {
    /// Gets ready for series of another shape.
    pub fn adopt(&mut self, link: &mut Link, plan: &SeriesPlan) -> Result<(), Fault> {
        let zeros = plan
            .ranges
            .iter()
            .map(|range| range.search.bins_max)
            .max()
            .unwrap_or(0)
            .next_multiple_of(32);
        if zeros != self.zeros {
            *self = Scorer {
                zeros,
                ..Scorer::default()
            };
        }
        self.forget_units();
        let mut factors: Vec<Factor> = Vec::new();
        self.first_factors.clear();
        self.widths.resize_with(plan.ranges.len(), Room::default);
        for (range, widths) in plan.ranges.iter().zip(&mut self.widths) {
            self.first_factors.push(factors.len());
            factors.extend(&range.factors);
            link.upload(widths, &range.widths)?;
        }
        link.upload(&mut self.factors, bytemuck::cast_slice(&factors))
    }

    fn forget_units(&mut self) {
        self.units.clear();
        self.table_words = 0;
    }

    fn unit(
        &mut self,
        link: &mut Link,
        plan: &SeriesPlan,
        key: UnitKey,
    ) -> Result<Arc<Unit>, Fault> {
        if let Some(unit) = self.units.get(&key) {
            return Ok(unit.clone());
        }
        let (range, rows, members) = key.clone();
        let (device, layout) = (link.device, &link.device.layouts[range]);
        let limits = Limits {
            zeros: self.zeros,
            words: device.work_words,
            stage_chunk: 4 * device.group - 1,
        };
        let request = Request {
            plan: &plan.ranges[range],
            layout,
            rows,
            members,
            factors: self.first_factors[range],
        };
        let passes = Passes::new(&request, &limits);
        if self.table_words + passes.table.len() > device.work_words / 2 {
            self.forget_units();
        }
        self.table_words += passes.table.len();
        let mut unit = Unit {
            launches: Vec::new(),
            table: Room::default(),
            sizes: passes.sizes,
        };
        link.upload(&mut unit.table, &passes.table)?;
        for (pass, entry) in passes.launches {
            let (source, elements_per_group) = match pass {
                Pass::Downsample => (None, 0),
                Pass::Fold(index, ..) => (
                    Some(&layout.folders[index].source),
                    layout.folders[index].step.2,
                ),
                Pass::Score(index, _) => {
                    let scoring = &layout.scorings[index];
                    let one_each = scoring
                        .source
                        .group
                        .div_ceil(plan.ranges[range].widths.len());
                    (Some(&scoring.source), scoring.rows.unwrap_or(one_each))
                }
            };
            let kernel = source.map(|source| {
                device
                    .programs
                    .get(source)
                    .map(|built| (source.clone(), built))
            });
            unit.launches.push(Launch {
                pass,
                entry,
                kernel: kernel.transpose()?,
                elements_per_group,
            });
        }
        Ok(self.units.entry(key).or_insert(Arc::new(unit)).clone())
    }

    pub fn score(
        &mut self,
        link: &mut Link,
        plan: &SeriesPlan,
        key: UnitKey,
        sum: &Buffer,
    ) -> Result<Vec<Summary>, Fault> {
        let (range, rows, members) = key.clone();
        let unit = self.unit(link, plan, key)?;
        for (room, &words) in self.places.iter_mut().zip(&unit.sizes) {
            if room.reserve(link.device, words)? {
                link.write(room.buffer(), self.zeros, |words| words.fill(0))?;
            }
        }
        let widths = plan.ranges[range].widths.len();
        (self.rows, self.width_count, self.len) =
            (rows.len(), widths, members * widths * rows.len());
        self.scores.reserve(link.device, self.len)?;

        let place = |place: Place| match place {
            Place::Stages => self.places[0].arg(),
            Place::Work(index) => self.places[1 + index].arg(),
        };
        let (sum, len) = (Arg::Buffer(sum), number(plan.shape.nsamples));
        for Launch {
            pass,
            entry,
            kernel,
            elements_per_group,
        } in &unit.launches
        {
            let mut args = vec![unit.table.arg(), number(entry.pieces), number(entry.hints)];
            let (stage, fetch) = match *pass {
                Pass::Downsample => {
                    args.extend([sum, len, place(Place::Stages)]);
                    ("downsample", true)
                }
                Pass::Fold(_, source, target) => {
                    args.extend([place(source), place(Place::Work(target))]);
                    if source == Place::Stages {
                        ("fold, first pass", true)
                    } else {
                        ("fold, middle passes", false)
                    }
                }
                Pass::Score(index, source) => {
                    args.extend([
                        place(source),
                        sum,
                        len,
                        self.factors.arg(),
                        self.scores.arg(),
                        number(self.rows),
                    ]);
                    if link.device.layouts[range].scorings[index].rows.is_none() {
                        args.extend([self.widths[range].arg(), number(widths)]);
                    }
                    ("last pass and boxcars", false)
                }
            };
            let Some((source, built)) = kernel else {
                link.launch(
                    Step {
                        stage,
                        kernel: "downsample",
                        groups: entry.groups,
                        cost: entry.cost as usize,
                    },
                    &args,
                )?;
                continue;
            };
            let work = Work {
                groups: 0..entry.groups as u32,
                group_size: source.group,
                cost: entry.cost,
                elements_per_group: *elements_per_group as u32,
                fetch,
                stage,
            };
            link.queue.launch(built.kernel(source.name), &args, work)?;
        }
        self.summarise(link, rows.start, plan.ranges[range].floor())
    }

    /// Reads each tile's highest score and digest, and then only the tiles with a score above `floor`.
    fn summarise(
        &self,
        link: &mut Link,
        first_row: usize,
        floor: i32,
    ) -> Result<Vec<Summary>, Fault> {
        let (each, columns, widths) = (
            self.rows.div_ceil(TILE),
            self.len / self.rows,
            self.width_count,
        );
        let step = Step {
            stage: "peaks",
            kernel: "summarise",
            groups: each * columns,
            cost: 20 * each * columns * TILE,
        };
        let args = [
            self.scores.arg(),
            number(self.rows),
            number(first_row),
            number(widths),
        ];
        let tiles = link.ask(step, &args, 3 * each * columns)?;
        let mut summaries = vec![
            Summary {
                digest: 0,
                points: vec![Vec::new(); widths]
            };
            columns / widths
        ];
        let mut high = Vec::new();
        for (tile, words) in tiles.chunks(3).enumerate() {
            if words[0] as i32 > Factor::LIMIT {
                return Err(Fault::wrong_answer(
                    "the rows of a transform do not all have its sum",
                ));
            }
            let digest = &mut summaries[tile / each / widths].digest;
            *digest = digest.wrapping_add(u64::from(words[1]) | u64::from(words[2]) << 32);
            if words[0] as i32 > floor {
                high.push((tile / each, tile % each * TILE));
            }
        }
        let starts: Vec<u32> = high
            .iter()
            .map(|(column, row)| (column * self.rows + row) as u32)
            .collect();
        let scores = link.fetch_tiles(self.scores.buffer(), self.len, &starts)?;
        for ((column, first), scores) in high.into_iter().zip(scores.chunks(TILE)) {
            let points = (first..self.rows)
                .zip(scores)
                .map(|(row, &score)| Point((first_row + row) as u32, score));
            summaries[column / widths].points[column % widths]
                .extend(points.filter(|point| point.1 > floor));
        }
        Ok(summaries)
    }

    pub fn quartiles(
        &mut self,
        link: &mut Link,
        columns: &[usize],
        len: usize,
        count: usize,
    ) -> Result<Vec<Quartiles>, Fault> {
        self.chosen_columns
            .reserve(link.device, self.len / self.rows)?;
        link.upload(
            &mut self.chosen_columns,
            &columns
                .iter()
                .map(|&column| column as u32)
                .collect::<Vec<_>>(),
        )?;
        let groups = columns.len() * count;
        let step = Step {
            stage: "peaks",
            kernel: "quartiles",
            groups,
            cost: 150 * groups * (len + 4 * link.device.group),
        };
        let args = [
            self.scores.arg(),
            number(self.rows),
            self.chosen_columns.arg(),
            number(len),
            number(count),
        ];
        Ok(bytemuck::cast_slice(&link.ask(step, &args, 6 * groups)?).to_vec())
    }

    /// A member's scores for one of the unit's rows, by width.
    pub fn row(&self, link: &mut Link, member: usize, row: usize) -> Result<Vec<i32>, Fault> {
        let columns = member * self.width_count..(member + 1) * self.width_count;
        let starts: Vec<u32> = columns
            .map(|column| (column * self.rows + row) as u32)
            .collect();
        Ok(link
            .fetch_tiles(self.scores.buffer(), self.len, &starts)?
            .into_iter()
            .step_by(TILE)
            .collect())
    }

    pub fn all(&self, link: &mut Link) -> Result<Vec<i32>, Fault> {
        link.fetch(self.scores.buffer(), 0..self.len)
    }
}
