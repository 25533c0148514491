//! Driving `kernels/whiten.cl`. The device transforms, and the host works out the ramp and the
//! filter from summaries, with the code that every engine uses.

use pulsefold_core::plan::{Extent, Filter, Level, Lines, Ramp, Reduction, Spectrum, Whitening};
use pulsefold_opencl::{Buffer, Fault};
use rayon::prelude::*;

use super::kernels;
use super::queue::{CheckedQueue, Launch, Room, cost};
use super::records::{BlockExtent, Long, Record, SeriesRamp};

/// The buffers of the Fourier filter.
#[derive(Default)]
pub struct Whitener {
    twiddles: Room,
    /// The two buffers of points that the steps alternate between.
    points: [Room; 2],
    ramps: Room,
    gains: Room,
}

/// Where a batch of `members` series lies, and where it goes.
pub struct Batch<'a> {
    pub members: usize,
    /// The series, of `stored` samples each, lie in `samples` from word `start` on.
    pub samples: &'a Buffer,
    pub start: usize,
    pub stored: usize,
    /// Room for the reduced series.
    pub spare: &'a Buffer,
    /// Receives the whitened series. It may be `samples`.
    pub series: &'a Buffer,
}

fn launch(groups: usize, cost: f64) -> Launch {
    Launch {
        stage: "whiten",
        groups,
        cost,
    }
}

impl Whitener {
    /// Uploads the tables for series of another shape.
    pub fn adopt(&mut self, queue: &mut CheckedQueue, plan: &Whitening) -> Result<(), Fault> {
        queue.upload(&mut self.twiddles, bytemuck::cast_slice(&plan.twiddles))
    }

    /// Filters a batch, which still needs `reduction`.
    pub fn whiten(
        &mut self,
        queue: &mut CheckedQueue,
        plan: &Whitening,
        reduction: Reduction,
        batch: &Batch,
    ) -> Result<(), Fault> {
        let (members, count, group) = (batch.members, plan.points, queue.device.group);
        let (len, total) = (plan.reduction.shape.nsamples, members * count);
        for room in &mut self.points {
            room.reserve(queue.device, 2 * total)?;
        }
        let ramps = reduce(queue, reduction, batch)?;
        queue.upload(&mut self.ramps, bytemuck::cast_slice(&ramps))?;
        let mut steps = Steps {
            buffers: self.points.each_ref().map(Room::buffer),
            twiddles: self.twiddles.buffer(),
            count,
            total,
        };
        let load = kernels::LoadPoints {
            reduced: batch.spare,
            len,
            ramps: self.ramps.buffer(),
            points: steps.points(),
            count,
        };
        queue.launch(load, launch(2 * total / group, cost(&[40, total])))?;
        steps.transform(queue)?;
        steps.untangle(queue)?;

        let (bins, slots) = (steps.points(), Spectrum::slots(count));
        let levels = queue.ask(members * slots, |queue, out| {
            let measure = kernels::MeasureSpectrum {
                bins,
                count,
                members,
                out,
            };
            queue.launch(
                measure,
                launch((members * slots).div_ceil(group), cost(&[20, total])),
            )
        })?;
        let spectra = bytemuck::cast_slice::<u32, Level>(&levels).par_chunks(slots);
        let filters =
            spectra.map(|levels| Filter::new(plan, Spectrum(levels), Lines::Capped).gains);
        let gains = queue
            .device
            .threads
            .install(|| filters.collect::<Vec<_>>())
            .concat();
        queue.upload(&mut self.gains, bytemuck::cast_slice(&gains))?;
        let gains = self.gains.buffer();
        let apply = kernels::ApplyGains { bins, count, gains };
        queue.launch(apply, launch(total / group, cost(&[40, total])))?;

        steps.untangle(queue)?;
        steps.transform(queue)?;
        let store = kernels::StoreSeries {
            points: steps.points(),
            count,
            series: batch.series,
            len,
        };
        queue.launch(
            store,
            launch(members * len.div_ceil(group), cost(&[20, total])),
        )
    }
}

/// Reduces the batch into its spare buffer, and returns each member's ramp.
fn reduce(
    queue: &mut CheckedQueue,
    reduction: Reduction,
    batch: &Batch,
) -> Result<Vec<SeriesRamp>, Fault> {
    let (members, reduced, group) = (batch.members, batch.spare, queue.device.group);
    let (len, block, blocks) = (
        reduction.shape.nsamples,
        reduction.block,
        reduction.blocks(),
    );
    let team_for = |samples: usize| (samples / 16).next_power_of_two().min(group);
    let team = team_for(reduction.factor);
    let call = kernels::ReduceSeries {
        samples: batch.samples,
        start: batch.start,
        stored: batch.stored,
        reduced,
        len,
        factor: reduction.factor,
        shift: reduction.shift,
        team,
    };
    let groups = members * len.div_ceil(group / team);
    queue.launch(
        call,
        launch(groups, cost(&[4, members, batch.stored + 5 * len])),
    )?;

    let team = team_for(block);
    let words = queue.ask(members * blocks * BlockExtent::END, |queue, out| {
        let call = kernels::Extents {
            reduced,
            len,
            block,
            team,
            out,
        };
        let groups = members * blocks.div_ceil(group / team);
        queue.launch(call, launch(groups, cost(&[8, members, len])))
    })?;
    let extent = |found: &BlockExtent| Extent {
        sum: found.sum.get() as i64,
        low: found.low,
        high: found.high,
    };
    let extents: Vec<Extent> = bytemuck::cast_slice(&words).iter().map(extent).collect();
    let record = |ramp: Ramp| SeriesRamp {
        start: Long::new(ramp.start as u64),
        slope: Long::new(ramp.slope as u64),
        shift: ramp.shift,
    };
    let ramps = extents.chunks(blocks).map(|own| reduction.ramp(own));
    Ok(ramps.map(record).collect())
}

/// The steps that read one buffer and write the other. A batch has `total` points, in transforms of
/// `count`, which is a multiple of any group.
struct Steps<'a> {
    /// The first holds the points now.
    buffers: [&'a Buffer; 2],
    twiddles: &'a Buffer,
    count: usize,
    total: usize,
}

impl<'a> Steps<'a> {
    fn points(&self) -> &'a Buffer {
        self.buffers[0]
    }

    /// The source and the target of the next step.
    fn next(&mut self) -> [&'a Buffer; 2] {
        let next = self.buffers;
        self.buffers.reverse();
        next
    }

    fn transform(&mut self, queue: &mut CheckedQueue) -> Result<(), Fault> {
        let (twiddles, count, total) = (self.twiddles, self.count, self.total);
        let mut done = 1;
        while done < count {
            let [source, target] = self.next();
            let radix = if 8 * done <= count { 8 } else { 2 };
            let size = launch(
                (total / radix).div_ceil(queue.device.group),
                cost(&[8, radix, total]),
            );
            if radix == 8 {
                let call = kernels::Fourier8 {
                    source,
                    target,
                    count,
                    total,
                    twiddles,
                    done,
                };
                queue.launch(call, size)?;
            } else {
                let call = kernels::Fourier2 {
                    source,
                    target,
                    count,
                    total,
                    twiddles,
                    done,
                };
                queue.launch(call, size)?;
            }
            done *= radix;
        }
        Ok(())
    }

    fn untangle(&mut self, queue: &mut CheckedQueue) -> Result<(), Fault> {
        let [source, target] = self.next();
        let call = kernels::Untangle {
            source,
            target,
            count: self.count,
            twiddles: self.twiddles,
        };
        queue.launch(
            call,
            launch(self.total / queue.device.group, cost(&[40, self.total])),
        )
    }
}
