//! Driving `kernels/condition.cl` and `kernels/notch.cl`.

use super::device::Device;
use super::link::{Link, Room, Step, number};
use pulsefold_core::plan::{Normalisation, Notch, Resampling, SeriesPlan};
use pulsefold_opencl::{Arg, Buffer, Fault};

/// `RUN` in `kernels/condition.cl`.
const RUN: usize = 16;

#[derive(Default)]
pub struct Conditioner {
    series: Room,
    /// The running sum, without its leading zero. Until it is taken, the block means.
    sum: Room,
    medians: Room,
    scales: Room,
    twiddles: Room,
    mask: Room,
    points: Room,
}

/// A launch of `groups` groups that costs `cost` for each of `members` series.
fn step(kernel: &'static str, members: usize, groups: usize, cost: usize) -> Step {
    Step {
        stage: "condition",
        kernel,
        groups: members * groups,
        cost: members * cost,
    }
}

impl Conditioner {
    /// Words in each of the large buffers that one series needs, however little memory there is.
    pub fn buffers(plan: &SeriesPlan) -> [usize; 5] {
        let len = plan.shape.nsamples;
        let notch = plan.notch.as_ref().map_or(0, |notch| notch.len);
        [len, len, plan.baseline.blocks, 2 * notch, notch]
    }

    /// Words that a lane's buffers take.
    pub fn words(plan: &SeriesPlan) -> usize {
        Conditioner::buffers(plan).iter().sum()
    }

    pub fn series(&self) -> &Buffer {
        self.series.buffer()
    }

    pub fn sum(&self) -> &Buffer {
        self.sum.buffer()
    }

    pub fn make_room(
        &mut self,
        device: &Device,
        plan: &SeriesPlan,
        members: usize,
    ) -> Result<(), Fault> {
        self.series.reserve(device, members * plan.shape.nsamples)?;
        self.sum.reserve(device, members * plan.shape.nsamples)?;
        self.medians
            .reserve(device, members * plan.baseline.blocks)
            .map(drop)
    }

    /// Gets ready for series of another shape.
    pub fn adopt(&mut self, link: &mut Link, plan: &SeriesPlan) -> Result<(), Fault> {
        if let Some(notch) = &plan.notch {
            self.points.reserve(link.device, 2 * notch.len)?;
            link.upload(&mut self.twiddles, bytemuck::cast_slice(&notch.twiddles))?;
            link.upload(&mut self.mask, &notch.mask)?;
        }
        Ok(())
    }

    /// Removes the baseline and the hum from the series in `source` at some word, or already in
    /// its own buffer.
    pub fn clean(
        &mut self,
        link: &mut Link,
        plan: &SeriesPlan,
        members: usize,
        source: Option<(&Buffer, usize)>,
    ) -> Result<(), Fault> {
        let (samples, start) = source.unwrap_or((self.series.buffer(), 0));
        let (samples, start) = (Arg::Buffer(samples), number(start));
        let (len, baseline, group) = (plan.shape.nsamples, plan.baseline, link.device.group);
        let (block, blocks) = (number(baseline.block), number(baseline.blocks));

        let team = (baseline.block / 16).next_power_of_two().min(group);
        link.launch(
            step(
                "block_means",
                members,
                baseline.blocks.div_ceil(group / team),
                4 * len,
            ),
            &[
                samples,
                start,
                number(len),
                self.sum.arg(),
                block,
                blocks,
                number(team),
            ],
        )?;
        let groups = baseline.blocks.div_ceil(group);
        link.launch(
            step(
                "running_median",
                members,
                groups,
                groups * group * baseline.window * 100,
            ),
            &[
                self.sum.arg(),
                self.medians.arg(),
                blocks,
                number(baseline.window),
            ],
        )?;
        let reciprocal = Arg::U32(baseline.reciprocal);
        link.launch(
            step(
                "remove_baseline",
                members,
                len.div_ceil(group * RUN),
                40 * len,
            ),
            &[
                samples,
                start,
                number(len),
                self.series.arg(),
                self.medians.arg(),
                block,
                blocks,
                reciprocal,
            ],
        )?;
        plan.notch
            .as_ref()
            .map_or(Ok(()), |notch| self.remove_hum(link, notch, len))
    }

    fn remove_hum(&mut self, link: &mut Link, notch: &Notch, len: usize) -> Result<(), Fault> {
        let (program, group) = (link.device.program("notch")?, link.device.group);
        let mut launch = |kernel: &'static str, items: usize, args: &[Arg]| {
            let step = Step {
                stage: "zap",
                kernel,
                groups: items.div_ceil(group),
                cost: 30 * items,
            };
            link.launch_from(&program, step, args)
        };
        let (series, points, count) = (self.series.arg(), self.points.arg(), number(notch.len));
        launch(
            "notch_load",
            notch.len,
            &[series, number(len), points, count],
        )?;
        let levels = (0..notch.len.trailing_zeros()).map(Arg::U32);
        for level in levels.clone().rev() {
            launch(
                "notch_forward",
                notch.len / 2,
                &[points, count, self.twiddles.arg(), level, self.mask.arg()],
            )?;
        }
        for level in levels {
            launch(
                "notch_inverse",
                notch.len / 2,
                &[points, count, self.twiddles.arg(), level],
            )?;
        }
        launch("notch_subtract", len, &[series, number(len), points])
    }

    /// The variance needs 128 bits, so the host adds up the chunks' moments.
    pub fn accumulate(
        &mut self,
        link: &mut Link,
        len: usize,
        members: usize,
        resampling: Resampling,
    ) -> Result<(), Fault> {
        let chunk = link.device.group * RUN;
        let chunks = len.div_ceil(chunk);
        let series = [
            self.series.arg(),
            number(len),
            Arg::U64(resampling.curvature as u64),
        ];
        let moments = link.ask(
            step("moments", members, chunks, 20 * len),
            &series,
            4 * members * chunks,
        )?;
        let mut scales = Vec::new();
        for moments in moments.chunks(4 * chunks) {
            add_scales(&mut scales, moments, chunk, len)?;
        }
        link.upload(&mut self.scales, bytemuck::cast_slice(&scales))?;
        let args = [&series[..], &[self.scales.arg(), self.sum.arg()]].concat();
        link.launch(step("running_sum", members, chunks, 40 * len), &args)
    }
}

/// Turns the moments of each `chunk` samples of a series into what `running_sum` takes for them.
fn add_scales(
    scales: &mut Vec<[u64; 3]>,
    moments: &[u32],
    chunk: usize,
    len: usize,
) -> Result<(), Fault> {
    let long = |words: &[u32]| u64::from(words[0]) | u64::from(words[1]) << 32;
    let sums = moments.chunks(4).map(|words| long(words) as i64);
    let squares = moments.chunks(4).map(|words| long(&words[2..]));
    // A sound device stays within 2^24 a sample; a faulty one must not overflow the host.
    if sums
        .clone()
        .any(|sum| sum.unsigned_abs() > (chunk as u64) << 24)
        || squares.clone().any(|sum| sum > (chunk as u64) << 48)
    {
        return Err(Fault::wrong_answer(
            "the conditioned series is out of range",
        ));
    }
    let normalisation = Normalisation::new(len, sums.clone().sum(), squares.map(u128::from).sum());
    let mut before = 0;
    for (index, sum) in sums.enumerate() {
        scales.push([
            normalisation.scale(before, index * chunk),
            normalisation.gain,
            normalisation.offset,
        ]);
        before += sum;
    }
    Ok(())
}
