//! Driving `kernels/condition.cl` and `kernels/notch.cl`.

use pulsefold_core::Science;
use pulsefold_core::plan::{
    Baseline, Conditioning, Normalisation, Notch, Resampling, SeriesPlan, fourier,
};
use pulsefold_opencl::{Buffer, Fault};

use super::dedisperse::DmGroup;
use super::device::Device;
use super::kernels;
use super::queue::{CheckedQueue, Launch, Room, cost};
use super::records::{ITEM_SAMPLES, Moments, Record, Resample, Scale};
use super::whiten::{Batch, Whitener};
use crate::stages::Samples;

/// The buffers that take a batch from its samples to its running sums.
#[derive(Default)]
pub struct Conditioner {
    series: Room,
    /// The running sums, each without its leading zero. Before they are taken it holds the block
    /// means or the reduced series.
    sum: Room,
    medians: Room,
    scales: Room,
    /// The resamplings that were uploaded last, and their records.
    uploaded: Vec<Resampling>,
    resamplings: Room,
    /// The tables and the complex points of the filter that zaps in science 1.
    twiddles: Room,
    mask: Room,
    points: Room,
    whitener: Whitener,
}

/// A launch with `groups` groups and `each` operations for each of `members` series.
fn for_each(members: usize, groups: usize, each: f64) -> Launch {
    Launch {
        stage: "condition",
        groups: members * groups,
        cost: members as f64 * each,
    }
}

impl Conditioner {
    /// The running sums that are folded together: science 2 takes a pair.
    pub fn folded_together(science: Science) -> usize {
        match science {
            Science::One => 1,
            Science::Two => 2,
        }
    }

    /// Words in each of the large buffers that a series of `len` samples needs in science 1, however
    /// little memory there is. `notch` is the length of its Fourier filter, if it has one.
    pub fn median_buffers(len: usize, baseline: Baseline, notch: Option<usize>) -> [usize; 5] {
        let notch = notch.unwrap_or(0);
        [len, len, baseline.blocks, 2 * notch, notch]
    }

    /// The same in science 2, for a series of `len` samples that is reduced to `reduced`.
    pub fn whitening_buffers(len: usize, reduced: usize) -> [usize; 5] {
        let points = fourier::points_for(reduced);
        [len, 2 * reduced, 2 * points, 2 * points, 4 * points]
    }

    /// Words in all those buffers, for a series of `plan`.
    pub fn words(plan: &SeriesPlan) -> usize {
        let len = plan.shape.nsamples;
        let buffers = match &plan.conditioning {
            Conditioning::Median(baseline, notch) => {
                Conditioner::median_buffers(len, *baseline, notch.as_ref().map(|notch| notch.len))
            }
            Conditioning::Whitening(_) => {
                Conditioner::whitening_buffers(len, plan.searched().nsamples)
            }
        };
        buffers.iter().sum()
    }

    pub fn series(&self) -> &Buffer {
        self.series.buffer()
    }

    pub fn sum(&self) -> &Buffer {
        self.sum.buffer()
    }

    /// Makes the buffers large enough for a batch of `members` series.
    pub fn make_room(
        &mut self,
        device: &Device,
        plan: &SeriesPlan,
        members: usize,
        samples: &Samples<DmGroup>,
    ) -> Result<(), Fault> {
        let each = match samples {
            Samples::Stored(_) => plan.shape.nsamples,
            _ => plan.searched().nsamples,
        };
        self.series.reserve(device, members * each)?;
        self.sum.reserve(
            device,
            members.max(Conditioner::folded_together(plan.science())) * plan.searched().nsamples,
        )?;
        if let Conditioning::Median(baseline, _) = plan.conditioning {
            self.medians.reserve(device, members * baseline.blocks)?;
        }
        Ok(())
    }

    /// Uploads the tables for series of another shape.
    pub fn adopt(&mut self, queue: &mut CheckedQueue, plan: &SeriesPlan) -> Result<(), Fault> {
        match &plan.conditioning {
            Conditioning::Median(_, None) => Ok(()),
            Conditioning::Median(_, Some(notch)) => {
                self.points.reserve(queue.device, 2 * notch.len)?;
                queue.upload(&mut self.twiddles, bytemuck::cast_slice(&notch.twiddles))?;
                queue.upload(&mut self.mask, &notch.mask)
            }
            Conditioning::Whitening(whitening) => self.whitener.adopt(queue, whitening),
        }
    }

    /// Conditions a batch, and leaves it in `series`. Stored samples have been put there too.
    pub fn condition(
        &mut self,
        queue: &mut CheckedQueue,
        plan: &SeriesPlan,
        members: usize,
        given: &Samples<DmGroup>,
    ) -> Result<(), Fault> {
        let series = self.series.buffer();
        let (samples, start) = match *given {
            Samples::Dedispersed(group, index) => (&group.series, index * group.len),
            _ => (series, 0),
        };
        let batch = Batch {
            members,
            samples,
            start,
            stored: given.len(plan),
            spare: self.sum.buffer(),
            series,
        };
        match &plan.conditioning {
            Conditioning::Median(baseline, notch) => {
                self.remove_baseline(queue, *baseline, &batch)?;
                let zap = |notch| self.zap(queue, notch, batch.stored);
                notch.as_ref().map_or(Ok(()), zap)
            }
            Conditioning::Whitening(whitening) => {
                self.whitener
                    .whiten(queue, whitening, given.reduction(whitening), &batch)
            }
        }
    }

    fn remove_baseline(
        &self,
        queue: &mut CheckedQueue,
        baseline: Baseline,
        batch: &Batch,
    ) -> Result<(), Fault> {
        let Batch {
            members,
            samples,
            start,
            stored: len,
            spare: means,
            series,
        } = *batch;
        let (medians, group) = (self.medians.buffer(), queue.device.group);
        let Baseline {
            block,
            blocks,
            window,
            reciprocal,
        } = baseline;

        let team = (block / 16).next_power_of_two().min(group);
        queue.launch(
            kernels::BlockMeans {
                samples,
                start,
                len,
                means,
                block,
                blocks,
                team,
            },
            for_each(members, blocks.div_ceil(group / team), cost(&[4, len])),
        )?;
        let groups = blocks.div_ceil(group);
        queue.launch(
            kernels::RunningMedian {
                means,
                medians,
                blocks,
                window,
            },
            for_each(members, groups, cost(&[groups, group, window, 100])),
        )?;
        queue.launch(
            kernels::RemoveBaseline {
                samples,
                start,
                len,
                series,
                medians,
                block,
                blocks,
                reciprocal,
            },
            for_each(
                members,
                len.div_ceil(group * ITEM_SAMPLES),
                cost(&[40, len]),
            ),
        )
    }

    /// Takes the zapped frequencies out of the one series in `series`.
    fn zap(&self, queue: &mut CheckedQueue, notch: &Notch, len: usize) -> Result<(), Fault> {
        let (group, count) = (queue.device.group, notch.len);
        let over = |items: usize| Launch {
            stage: "zap",
            groups: items.div_ceil(group),
            cost: cost(&[30, items]),
        };
        let (series, points) = (self.series(), self.points.buffer());
        let (twiddles, mask) = (self.twiddles.buffer(), self.mask.buffer());
        queue.launch(
            kernels::NotchLoad {
                series,
                len,
                points,
                count,
            },
            over(count),
        )?;
        let levels = 0..count.trailing_zeros();
        for level in levels.clone().rev() {
            queue.launch(
                kernels::NotchForward {
                    points,
                    count,
                    twiddles,
                    level,
                    mask,
                },
                over(count / 2),
            )?;
        }
        for level in levels {
            queue.launch(
                kernels::NotchInverse {
                    points,
                    count,
                    twiddles,
                    level,
                },
                over(count / 2),
            )?;
        }
        queue.launch(
            kernels::NotchSubtract {
                series,
                len,
                points,
            },
            over(len),
        )
    }

    /// Makes the running sums of the `count` series in `series`, each at every one of `wanted`. The
    /// variance needs 128 bits, so the device gives the moments of each stretch of samples and the
    /// host adds them up.
    pub fn normalise(
        &mut self,
        queue: &mut CheckedQueue,
        len: usize,
        count: usize,
        wanted: &[Resampling],
    ) -> Result<(), Fault> {
        let (turns, members) = (wanted.len(), count * wanted.len());
        self.sum.reserve(queue.device, members * len)?;
        if self.uploaded != wanted {
            let records: Vec<Resample> = wanted.iter().map(record).collect();
            queue.upload(&mut self.resamplings, bytemuck::cast_slice(&records))?;
            self.uploaded = wanted.to_vec();
        }
        let resamplings = self.resamplings.buffer();
        let stretch = queue.device.group * ITEM_SAMPLES;
        let (series, stretches) = (self.series.buffer(), len.div_ceil(stretch));
        let moments = queue.ask(members * stretches * Moments::END, |queue, out| {
            queue.launch(
                kernels::Moments {
                    series,
                    len,
                    resamplings,
                    turns,
                    out,
                },
                for_each(members, stretches, cost(&[20, len])),
            )
        })?;
        let mut scales = Vec::new();
        for moments in bytemuck::cast_slice(&moments).chunks(stretches) {
            add_scales(&mut scales, moments, stretch, len)?;
        }
        queue.upload(&mut self.scales, bytemuck::cast_slice(&scales))?;
        let (scales, sum) = (self.scales.buffer(), self.sum());
        queue.launch(
            kernels::RunningSum {
                series,
                len,
                resamplings,
                turns,
                scales,
                sum,
            },
            for_each(members, stretches, cost(&[40, len])),
        )
    }
}

fn record(&Resampling { curvature, wave }: &Resampling) -> Resample {
    Resample {
        curvature,
        phase: wave.phase,
        rate: wave.rate,
        amplitude: wave.amplitude,
        start: wave.start,
        slope: wave.slope,
    }
}

/// Turns the moments of each `stretch` samples of one series into their scales.
fn add_scales(
    scales: &mut Vec<Scale>,
    moments: &[Moments],
    stretch: usize,
    len: usize,
) -> Result<(), Fault> {
    let sums = moments.iter().map(|moments| moments.sum.get() as i64);
    let squares = moments.iter().map(|moments| moments.squares.get());
    // No correct sample exceeds 2^24. Larger sums from a faulty device could overflow the host's.
    if sums
        .clone()
        .any(|sum| sum.unsigned_abs() > (stretch as u64) << 24)
        || squares.clone().any(|sum| sum > (stretch as u64) << 48)
    {
        return Err(Fault::wrong_answer(
            "the conditioned series is out of range",
        ));
    }
    let normalisation = Normalisation::new(len, sums.clone().sum(), squares.map(u128::from).sum());
    let mut before = 0;
    for (index, sum) in sums.enumerate() {
        scales.push(Scale {
            before: normalisation.scale(before, index * stretch),
            gain: normalisation.gain,
            offset: normalisation.offset,
        });
        before += sum;
    }
    Ok(())
}
