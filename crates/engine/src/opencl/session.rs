//! A device with a choice of kernels: its engines, and the known-answer test of that choice.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use pulsefold_core::Science;
use pulsefold_core::job::SearchRange;
use pulsefold_core::plan::SeriesPlan;
use pulsefold_opencl::{Fault, Gpu};
use pulsefold_support::cancel::Cancelled;
use rayon::ThreadPool;

use super::condition::Conditioner;
use super::demands::Demands;
use super::device::{Device, RangeLayout};
use super::engine::OpenCl;
use super::layout::Layout;
use super::padded_layout;
use super::program::Programs;
use super::pulses::OpenClPulses;
use super::queue::{CheckedQueue, Room, SHORT_UPLOAD};
use super::variant::Variant;
use crate::cpu::{Context, Cpu, CpuPulses, Isa};
use crate::known_answer::{self, Case};
use crate::pulses::{Example, Size};

/// The most rows in a transform of the known-answer test: enough for two passes of any kernel.
const TEST_ROWS: usize = 75;

pub struct Session<'a> {
    pub programs: Arc<Programs>,
    pub threads: Arc<ThreadPool>,
    pause: &'a (dyn Fn() + Sync),
    /// Asked before each known-answer test, since compiling and tuning can take a minute.
    pub cancelled: &'a (dyn Fn() -> bool + Sync),
    /// The kernels chosen for each range.
    pub variants: Vec<Variant>,
}

/// Who shares a device's memory.
#[derive(Clone, Copy)]
pub struct Sharing {
    pub engines: usize,
    /// Words that each engine needs for conditioning.
    pub conditioner_words: usize,
    /// Whether DM groups need room as well.
    pub dedisperses: bool,
}

impl Sharing {
    /// One engine, for series of `plan`.
    pub fn alone(plan: &SeriesPlan) -> Sharing {
        Sharing {
            engines: 1,
            conditioner_words: Conditioner::words(plan),
            dedisperses: false,
        }
    }
}

impl<'a> Session<'a> {
    /// A session that has no kernels chosen yet. Its engines call `pause` between launches.
    pub fn new(
        gpu: &Arc<Gpu>,
        threads: &Arc<ThreadPool>,
        pause: &'a (dyn Fn() + Sync),
    ) -> Session<'a> {
        Session {
            programs: Arc::new(Programs::new(gpu.clone())),
            threads: threads.clone(),
            pause,
            cancelled: &|| false,
            variants: Vec::new(),
        }
    }

    /// Takes `variant`, untested, for a plan of one range.
    pub fn with(self, variant: &Variant) -> Session<'a> {
        Session {
            variants: vec![variant.clone()],
            ..self
        }
    }

    /// The known-answer test: small cases through every kernel that `demands` will launch, each
    /// compiled with the sizes that it will have then, compared with the CPU engine.
    pub fn test(&self, demands: &Demands) -> Result<()> {
        let mut zap = demands.zaps;
        for (index, variant) in self.variants.iter().enumerate() {
            if demands.ranges[index].busiest.is_some() {
                self.test_range(demands, index, variant, std::mem::take(&mut zap))?;
            }
        }
        let device = self.plain_device(1, 0);
        self.test_long_upload(&device)?;
        if demands.dedisperses() {
            let found = known_answer::dedispersion(&mut self.engine(&device, false)?)?;
            if found != known_answer::dedispersion(&mut self.cpu())? {
                return Err(Fault::wrong_answer("dedispersion fails the known-answer test").into());
            }
        }
        Ok(())
    }

    /// A known-answer test of the few kernels that any compiler builds in a moment.
    pub fn test_simplest(&self, plain: &Variant) -> Result<()> {
        let case = Case::like(&SearchRange::new(1.0, 2.0, 32, 34), TEST_ROWS, 1, false);
        let session = Session {
            programs: self.programs.clone(),
            ..Session::new(&self.programs.gpu, &self.threads, self.pause).with(plain)
        };
        let device = session.device_for(&case.plan);
        if case.answer(&mut session.engine(&device, false)?)? != case.answer(&mut self.cpu())? {
            return Err(Fault::wrong_answer("it fails the known-answer test").into());
        }
        Ok(())
    }

    /// The known-answer test of the kernels for single pulses.
    pub fn test_pulses(&self) -> Result<()> {
        let (device, example) = (self.plain_device(1, 0), Example::new(Size::QUICK, 1));
        self.test_long_upload(&device)?;
        let (isa, pause) = (Isa::best(), self.pause);
        let expected =
            example.answer(&mut CpuPulses::new(Context { isa, pause }, &self.threads))?;
        if example.answer(&mut OpenClPulses::new(&device, pause)?)? != expected {
            return Err(Fault::wrong_answer("single pulses fail the known-answer test").into());
        }
        Ok(())
    }

    /// Tests the kernels of `variant` that range number `index` needs, and those that `zap`.
    pub(super) fn test_range(
        &self,
        demands: &Demands,
        index: usize,
        variant: &Variant,
        zap: bool,
    ) -> Result<()> {
        if (self.cancelled)() {
            return Err(Cancelled.into());
        }
        let Some((layout, cases)) = self
            .threads
            .install(|| test_cases(demands, index, variant, zap))
        else {
            return Ok(());
        };
        let largest = cases
            .iter()
            .map(|case| Sharing::alone(&case.plan))
            .max_by_key(|one| one.conditioner_words);
        let device = self.device(vec![layout], largest.expect("a range has a case"));
        let (mut engine, mut cpu) = (self.engine(&device, false)?, self.cpu());
        for case in cases {
            if case.answer(&mut engine)? != case.answer(&mut cpu)? {
                return Err(Fault::wrong_answer("it fails the known-answer test").into());
            }
        }
        Ok(())
    }

    /// The cases are too small for the kernel that checks long uploads, so it gets one of its own.
    fn test_long_upload(&self, device: &Device) -> Result<(), Fault> {
        let (mut queue, mut room) = (CheckedQueue::new(device, self.pause)?, Room::default());
        let mut words = vec![0; SHORT_UPLOAD + 1];
        known_answer::noise(&mut words, 3);
        queue.upload(&mut room, bytemuck::cast_slice(&words))?;
        queue.fetch(room.buffer(), 0..1).map(drop)
    }

    fn cpu(&self) -> Cpu<'a> {
        Cpu::new(Isa::best(), Some(self.threads.clone()), self.pause)
    }

    /// The chosen variants, each fitted to its range. Any plan of the job gives the same layouts.
    pub(super) fn layouts(&self, plan: &SeriesPlan) -> Vec<RangeLayout> {
        let ranges = self.variants.iter().zip(&plan.ranges);
        ranges
            .map(|(variant, range)| RangeLayout::new(variant, range))
            .collect()
    }

    /// The device with `layouts`, and with its memory shared out.
    pub(super) fn device(&self, layouts: Vec<RangeLayout>, sharing: Sharing) -> Device {
        let gpu = &self.programs.gpu;
        let (memory, buffer) = (words_in(gpu.memory_budget()), words_in(gpu.max_buffer()));
        let dm_group_words = match sharing.dedisperses {
            true => (memory / 6).min(buffer).min(1 << 30),
            false => 0,
        };
        // Two DM groups must fit, because engines may still be reading one while the next is made.
        let spare = (memory.saturating_sub(2 * dm_group_words) / sharing.engines)
            .saturating_sub(sharing.conditioner_words);
        let each = (spare / 5).min(buffer.saturating_sub(1 << 17));
        let work_words = each.clamp(1 << 16, 1 << 27);
        // `running_sum` takes 76 bytes of local memory for each work-item.
        let groups = self
            .variants
            .iter()
            .map(|variant| variant.group.min(variant.local / 76));
        Device {
            programs: self.programs.clone(),
            threads: self.threads.clone(),
            group: 1 << groups.min().unwrap_or(1).clamp(1, 256).ilog2(),
            layouts,
            work_words,
            dm_group_words,
            spare_words: sharing.engines * spare.saturating_sub(5 * work_words),
            filterbank: Mutex::default(),
            audits: Mutex::default(),
            reading: Mutex::new(()),
            turn: Mutex::new(()),
        }
    }

    /// The device as one engine sees it that searches series of `plan` with the chosen variants.
    pub fn device_for(&self, plan: &SeriesPlan) -> Device {
        self.device(self.layouts(plan), Sharing::alone(plan))
    }

    /// The device for `engines` that fold nothing, each of which keeps `kept` words to itself.
    pub fn plain_device(&self, engines: usize, kept: usize) -> Device {
        let sharing = Sharing {
            engines,
            conditioner_words: kept,
            dedisperses: false,
        };
        self.device(Vec::new(), sharing)
    }

    /// A new engine on `device`.
    pub fn engine<'b>(&'b self, device: &'b Device, audited: bool) -> Result<OpenCl<'b>> {
        OpenCl::new(device, audited, self.pause)
    }
}

/// The words in `bytes` of a device's memory, as far as this host can count them. A 32-bit host may
/// have a card of more than 4 GiB.
pub(super) fn words_in(bytes: u64) -> usize {
    usize::try_from(bytes).unwrap_or(usize::MAX) / 4
}

/// Small cases, and a layout that sends them through every kernel of `variant` that range number
/// `index` needs. `None` if no series has a trial period in that range.
fn test_cases(
    demands: &Demands,
    index: usize,
    variant: &Variant,
    zap: bool,
) -> Option<(RangeLayout, Vec<Case>)> {
    if demands.job.science == Science::One {
        let (layout, case) = test_case(demands, index, variant, zap)?;
        return Some((RangeLayout::One(layout), vec![case]));
    }
    let range = &demands.ranges[index];
    let layout = padded_layout::Layout::new(variant, range.busiest.as_ref()?);
    let (mut tested, mut cases) = (HashSet::new(), Vec::new());
    for example in range.examples.values() {
        let known = tested.len();
        tested.extend(
            layout
                .route(&example.transform, example.depth)
                .into_iter()
                .map(|(kernel, _)| kernel),
        );
        if tested.len() > known {
            cases.push(Case::of_example(&demands.job.ranges[index], example));
        }
    }
    Some((RangeLayout::Two(layout), cases))
}

/// The one case of science 1, whose layout gives each kernel a transform.
fn test_case(
    demands: &Demands,
    index: usize,
    variant: &Variant,
    zap: bool,
) -> Option<(Layout, Case)> {
    let range = &demands.ranges[index];
    let layout = Layout::new(variant, range.busiest.as_ref()?);
    let (layout, transforms, rows) = layout.for_test(&range.levels, range.most_rows.min(TEST_ROWS));
    Some((
        layout,
        Case::like(&demands.job.ranges[index], rows, transforms, zap),
    ))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use pulsefold_core::job::{Encoding, Input, Job, SearchRange, Series, Shape};
    use pulsefold_core::plan::RangePlan;
    use pulsefold_opencl::Info;

    use super::*;
    use crate::opencl::program::Source;

    /// The programs that fold and score the trial periods `rows` of `plan`.
    fn launched(layout: &Layout, plan: &RangePlan, rows: usize) -> HashSet<Source> {
        let transforms = plan.transforms.iter().enumerate();
        let routes = transforms
            .filter(|(_, t)| t.first_row < rows)
            .map(|(index, t)| layout.route(index, t.rows));
        let sources = routes.flat_map(|route| {
            let folders = route
                .folders
                .iter()
                .map(|&index| &layout.folders[index].source);
            folders.chain([&layout.scorings[route.scoring].source])
        });
        sources.cloned().collect()
    }

    #[test]
    fn one_case_launches_the_kernels_of_every_shape() {
        let info = Info {
            local_memory: 48 << 10,
            max_work_group: 1024,
            wave_width: 32,
            ..Info::default()
        };
        let rows = [2, 3, 4, 5, 8, 9, 17, 40, 100, 300, 3000];
        let pairs = rows
            .iter()
            .flat_map(|&first| rows.map(|second| [first, second]));
        for (fewest, most) in [(4, 5), (32, 36), (240, 260)] {
            let range = SearchRange::new(fewest as f64, 1.3 * fewest as f64, fewest, most);
            for pair in pairs.clone() {
                let shapes = pair.map(|rows| Shape {
                    nsamples: rows * fewest + 1,
                    tsamp: 1.0,
                });
                let series = shapes.map(|shape| Series::unread(None, shape, Encoding::F32));
                let job = Job::new(Input::Series(series.into()), vec![range.clone()]);
                let demands = Demands::new(&job, 0..2);
                for variant in Variant::tiers(&info).iter().flatten() {
                    let (layout, case) = test_case(&demands, 0, variant, false).unwrap();
                    let tested = launched(&layout, &case.plan.ranges[0], case.chunks[0].end);
                    for plan in shapes.map(|shape| RangePlan::new(&range, shape)) {
                        let needed = launched(&Layout::new(variant, &plan), &plan, plan.rows);
                        assert!(
                            needed.is_subset(&tested),
                            "{variant}, {fewest} bins, {pair:?}"
                        );
                    }
                }
            }
        }
    }
}
