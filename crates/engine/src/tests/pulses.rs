//! The search for single pulses on every engine.

use super::*;
use crate::cpu::{Context, CpuPulses};
use crate::opencl::OpenClPulses;
use crate::pulses::{Example, Size};
use crate::reference::pulses::ReferencePulses;
use crate::self_test::finds_pulses;

#[test]
fn each_vector_set_gives_the_reference() {
    for (seed, isa) in (0..16).zip(Isa::all().into_iter().flat_map(|isa| [isa; 3]).cycle()) {
        let (threads, pause) = (pool(1 + seed as usize % 3), &|| ());
        finds_pulses(&mut CpuPulses::new(Context { isa, pause }, &threads), seed).unwrap();
    }
}

#[test]
fn the_kernels_give_the_reference_in_batches_and_launches_of_any_size() {
    for (seed, groups) in (20..28).zip([None, Some(1000), Some(37), None].into_iter().cycle()) {
        let Some(gpu) = open(launches_of(groups), |_| ()) else {
            return;
        };
        let session = Session::new(&gpu, &Arc::new(pool(2)), &|| ());
        let mut device = session
            .with(&variant("plain", 16, 64, 32))
            .plain_device(1, 0);
        if seed % 3 == 0 {
            device.work_words = 1;
        }
        finds_pulses(&mut OpenClPulses::new(&device, &|| ()).unwrap(), seed).unwrap();
    }
}

/// A case that is small enough for Oclgrind.
pub(super) fn tiny_case(session: &Session) {
    let size = Size {
        channels: 5,
        samples: 100,
        dms: 4,
        group: 2,
        factor: 1,
        widest: 20,
    };
    let (example, device) = (Example::new(size, 1), session.plain_device(1, 0));
    let found = example.answer(&mut OpenClPulses::new(&device, &|| ()).unwrap());
    assert!(found.unwrap() == example.answer(&mut ReferencePulses::default()).unwrap());
}
