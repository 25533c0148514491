//! The long form of the known-answer test: every code path of a backend against the reference.

use std::sync::Arc;

use anyhow::{Context, Result};
use pulsefold_core::Science;
use pulsefold_core::job::{Dereddening, FfaSearch};
use pulsefold_opencl::Fault;
use rayon::ThreadPool;

use crate::cpu::{self, Cpu, CpuPulses, Isa};
use crate::known_answer::{self, Case, Settings};
use crate::opencl::{OpenClPulses, Session, Variant};
use crate::pulses::{Example, PulseEngine, Size};
use crate::reference::Reference;
use crate::reference::pulses::ReferencePulses;
use crate::search::Backend;
use crate::stages::{Condition, Dedisperse};

/// The fewest and the most bins of the cases. Each pair needs kernels of other sizes.
const BINS: [(usize, usize); 4] = [(5, 7), (32, 36), (240, 260), (960, 1040)];

/// The names of the code paths of `backend`: its kernel variants, or its sets of vector instructions.
pub fn code_paths(backend: &Backend) -> Vec<String> {
    match backend {
        Backend::OpenCl(gpu, _) => {
            let variants = Variant::tiers(gpu.info()).into_iter().flatten();
            variants.map(|variant| variant.name).collect()
        }
        Backend::Cpu(_) => Isa::all()
            .into_iter()
            .map(|isa| isa.name.to_owned())
            .collect(),
    }
}

/// Runs `rounds` seeded cases for each range of bins on the code path of `backend` called `path`.
pub fn self_test(
    backend: &Backend,
    threads: &Arc<ThreadPool>,
    rounds: u64,
    path: &str,
) -> Result<()> {
    let cases: Vec<Case> = threads.install(|| {
        // Each range of bins meets both science versions in any two rounds.
        let round = |round: u64| {
            (round..)
                .zip(BINS)
                .map(|(seed, bins)| random_case(bins, 400_000, seed))
        };
        (0..rounds).flat_map(round).collect()
    });
    let unknown = || format!("no code path is called {path}");
    match backend {
        Backend::OpenCl(gpu, _) => {
            let mut variants = Variant::tiers(gpu.info()).into_iter().flatten();
            let variant = (variants.find(|variant| variant.name == path)).with_context(unknown)?;
            let session = Session::new(gpu, threads, &|| ()).with(&variant);
            cases.iter().enumerate().try_for_each(|(index, case)| {
                let device = session.device_for(&case.plan);
                let mut engine = session.engine(&device, false)?;
                agrees(&mut engine, case)?;
                if index == 0 {
                    dedisperses(&mut engine)
                } else {
                    Ok(())
                }
            })?;
            let device = session.plain_device(1, 0);
            let mut engine = OpenClPulses::new(&device, &|| ())?;
            (0..rounds).try_for_each(|round| finds_pulses(&mut engine, round))
        }
        Backend::Cpu(_) => {
            let isa = Isa::all().into_iter().find(|isa| isa.name == path);
            let (isa, pause) = (isa.with_context(unknown)?, &|| ());
            let mut engine = Cpu::new(isa, Some(threads.clone()), pause);
            cases
                .iter()
                .try_for_each(|case| agrees(&mut engine, case))?;
            dedisperses(&mut engine)?;
            let mut engine = CpuPulses::new(cpu::Context { isa, pause }, threads);
            (0..rounds).try_for_each(|round| finds_pulses(&mut engine, round))
        }
    }
}

/// Fails unless `engine` gives the reference's answer to a seeded search for single pulses.
pub(super) fn finds_pulses(engine: &mut impl PulseEngine, seed: u64) -> Result<()> {
    let mut random = Random::new(seed, 0);
    let mut up_to = |most: f64| libm::pow(most, random.uniform()) as usize;
    // An even seed gives a block of several segments, and an odd one many channels.
    let (samples, channels, dms) = match seed % 2 {
        0 => (33_000 + up_to(4e4), up_to(30.0), 1 + up_to(4.0)),
        _ => (1 + up_to(3e3), up_to(400.0), 1 + up_to(20.0)),
    };
    let size = Size {
        channels,
        samples,
        dms,
        group: up_to(32.0).next_power_of_two(),
        factor: if seed % 4 == 3 {
            up_to(32.0).next_power_of_two()
        } else {
            1
        },
        widest: if seed.is_multiple_of(4) {
            272
        } else {
            up_to(272.0)
        },
    };
    let example = Example::new(size, seed as u32);
    if example.answer(engine)? != example.answer(&mut ReferencePulses::default())? {
        let what = format!("single pulses in {channels} channels of {samples} samples");
        return Err(Fault::wrong_answer(format!("{what} differ from the reference")).into());
    }
    Ok(())
}

/// Fails unless `engine` gives the reference's answer to `case`.
pub(super) fn agrees(engine: &mut impl Condition, case: &Case) -> Result<()> {
    let (found, expected) = (case.answer(engine)?, case.answer(&mut Reference)?);
    if let Some(part) = found
        .iter()
        .zip(&expected)
        .find_map(|(found, expected)| found.difference(expected))
    {
        let (search, len) = (case.plan.ranges[0].search, case.plan.shape.nsamples);
        let what = format!(
            "the {part} of {len} samples at {} to {} bins",
            search.bins_min, search.bins_max
        );
        return Err(Fault::wrong_answer(format!("{what} differ from the reference")).into());
    }
    Ok(())
}

/// Fails unless `engine` dedisperses as the reference does.
pub(super) fn dedisperses(engine: &mut impl Dedisperse) -> Result<()> {
    if known_answer::dedispersion(engine)? != known_answer::dedispersion(&mut Reference)? {
        return Err(Fault::wrong_answer("dedispersion differs from the reference").into());
    }
    Ok(())
}

/// The SplitMix64 generator, which gives the same cases on every platform.
struct Random(u64);

impl Random {
    fn new(seed: u64, stream: u64) -> Random {
        Random(Random(Random(seed).bits() ^ stream).bits())
    }

    fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    /// A number from 0 up to 1.
    fn uniform(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1_u64 << 53) as f64
    }
}

/// A case of up to about `samples` samples with awkward numbers throughout, and a few chunks that
/// start and end inside transforms. An even seed gives science 1, and an odd one science 2.
pub(super) fn random_case((fewest, most): (usize, usize), samples: usize, seed: u64) -> Case {
    let mut random = Random::new(seed, (fewest * most) as u64);
    let science = Science::ALL[seed as usize % 2];
    let factor = match random.bits() % 4 {
        0 => 1.0,
        // Science 2 reduces such a series.
        1 if science == Science::Two => 4.0 * libm::pow(20.0, random.uniform()),
        1 => 1.5,
        _ => 1.0 + 2.0 * random.uniform(),
    };
    let period_min = factor * fewest as f64;
    // Half the cases are long, and the rest spread evenly over the numbers of levels.
    let longest = (samples as f64 / period_min).max(3.0);
    let rows = 2.1
        * libm::pow(
            longest / 2.1,
            (2.0 * random.uniform()).min(0.9 + 0.1 * random.uniform()),
        );
    let nsamples = ((rows + 0.1) * period_min) as usize + 1;
    let mut case = Case::new(&Settings {
        science,
        nsamples,
        ffa: FfaSearch {
            period_min,
            period_max: factor * (most + 1) as f64 * (1.0 + random.uniform()),
            bins_min: fewest,
            bins_max: most,
            wtsp: 1.5,
            ducy_max: 0.2,
        },
        dereddening: Dereddening {
            rmed_width: 2.0 * libm::pow(nsamples as f64, random.uniform()),
            rmed_minpts: 2 + (random.bits() % 30) as usize,
        },
        zap: random.bits().is_multiple_of(3),
        bend: (random.bits() % 3) as f64 * 0.001 * nsamples as f64 * (random.uniform() - 0.5),
        seed: seed as u32,
    });
    let plan = &case.plan.ranges[0];
    let span = plan.transforms[0].rows * 3 / 2;
    let starts = [
        0,
        (random.bits() % plan.rows as u64) as usize,
        plan.rows.saturating_sub(span / 2),
    ];
    case.chunks = starts
        .map(|start| start..plan.rows.min(start + span))
        .into();
    case
}
