//! The queue on a real OpenCL device.

use std::sync::atomic::AtomicUsize;

use super::*;
use crate::{Gpu, Info, Settings, discover_in_this_process};

const SOURCE: &str = "
kernel void add(global uint* launch_counter, uint first_group, global uint* words, ulong step) {
    uint at = first_group * get_local_size(0) + get_global_id(0);
    words[at] += at * (uint)(step >> 32);
    if (get_global_id(0) == get_global_size(0) - 1) launch_counter[0] += 1;
}";

/// The first device that the loader lists, with limits that `limit` may lower.
fn open(settings: Settings, limit: impl FnOnce(&mut Info)) -> Option<Gpu> {
    let inventory = discover_in_this_process();
    let Some(device) = inventory.devices().first().copied() else {
        assert!(
            std::env::var_os("CI").is_none(),
            "CI lacks an OpenCL device"
        );
        let skipped = b"SKIPPED a test: needs an OpenCL device\n";
        let _ = std::io::Write::write_all(&mut std::io::stderr(), skipped);
        return None;
    };
    Some(Gpu::open_limited(&device.id, settings, limit).unwrap())
}

fn work(groups: Range<u32>, group_size: usize) -> Work {
    Work {
        groups,
        group_size,
        cost: 1.0,
        elements_per_group: 2,
        fetch: false,
        stage: "add",
    }
}

#[test]
fn capped_launches_cover_each_group_once_and_are_counted() {
    // Once as a CPU with plain staging memory, and once as a GPU with pinned.
    for is_cpu in [true, false] {
        let settings = Settings {
            launch_cap: Some(7),
            ..Settings::default()
        };
        let Some(gpu) = open(settings, |info| info.is_cpu = is_cpu) else {
            return;
        };
        let kernel = gpu
            .program("test", SOURCE, "")
            .unwrap()
            .kernel("add")
            .unwrap();
        let pauses = AtomicUsize::new(0);
        let pause = || _ = pauses.fetch_add(1, Relaxed);
        let (buffer, mut queue) = (gpu.buffer(200_000).unwrap(), gpu.queue().unwrap());
        queue.set_pause(&pause);
        let start = queue.expected_launch_count();
        for (index, part) in [1, 2, 3, 4, 5].into_iter().enumerate() {
            queue
                .write_with(&buffer, index * 40_000, 40_000, |words| words.fill(part))
                .unwrap();
        }
        queue
            .launch(
                &kernel,
                &[Arg::Buffer(&buffer), Arg::U64(3 << 32)],
                work(2..32, 8),
            )
            .unwrap();
        let mut words = vec![0; 200_000];
        queue.read(&buffer, 0, &mut words).unwrap();
        let added = |at| if (16..256).contains(&at) { 3 * at } else { 0 };
        assert!(
            words
                .into_iter()
                .eq((0..200_000).map(|at| at / 40_000 + 1 + added(at)))
        );
        let launches = queue.timings().launches;
        assert!(launches >= 10 && pauses.load(Relaxed) >= 10);
        assert_eq!(
            queue.expected_launch_count(),
            start.wrapping_add(launches as u32)
        );
        let launch_counter = std::mem::replace(&mut queue.launch_counter, buffer);
        let mut held = [0];
        queue.read(&launch_counter, 0, &mut held).unwrap();
        assert_eq!(held[0], queue.expected_launch_count());
    }
}

#[test]
fn limits_give_typed_faults_and_leave_the_device_usable() {
    let lower = |info: &mut Info| {
        (info.max_work_group, info.max_allocation) = (8, 4096);
    };
    let Some(gpu) = open(Settings::default(), lower) else {
        return;
    };
    let fault = gpu
        .program("test", "kernel void broken() { nonsense; }", "")
        .err()
        .unwrap();
    assert!(fault.to_string().contains("nonsense"), "{fault}");
    let budget = gpu.memory_budget();
    assert!(gpu.buffer(1025).err().unwrap().is_out_of_memory());
    assert!(gpu.memory_budget() <= budget / 2);
    let kernel = gpu
        .program("test", SOURCE, "")
        .unwrap()
        .kernel("add")
        .unwrap();
    let (buffer, mut queue) = (gpu.buffer(1024).unwrap(), gpu.queue().unwrap());
    let args = [Arg::Buffer(&buffer), Arg::U64(0)];
    assert!(matches!(
        queue.launch(&kernel, &args, work(0..1, 16)),
        Err(Fault::Refused(_))
    ));
    queue.launch(&kernel, &args, work(0..1, 8)).unwrap();
    queue.finish().unwrap();
    assert_eq!(queue.timings().launches, 1);
}
