//! Picking the assigned device.

use boinc_api::{DeviceKind, GpuAssignment, GpuVendor, OpenClDevice};

use crate::random;

const AMD: &str = "Advanced Micro Devices, Inc.";

fn gpu(platform: usize, vendor: &str) -> OpenClDevice<'_> {
    OpenClDevice {
        platform,
        vendor,
        kind: DeviceKind::Gpu,
    }
}

fn pick(
    gpu_type: &str,
    device_num: u32,
    opencl_index: Option<u32>,
    devices: &[OpenClDevice],
) -> Option<usize> {
    GpuAssignment {
        vendor: GpuVendor::from_name(gpu_type),
        device_num,
        opencl_index,
        usage: 1.0,
    }
    .pick(devices)
}

#[test]
fn the_opencl_index_beats_the_cuda_ordinal() {
    let cards = [gpu(0, "NVIDIA Corporation"), gpu(0, "NVIDIA Corporation")];
    assert_eq!(pick("NVIDIA", 0, Some(1), &cards), Some(1));
    assert_eq!(pick("NVIDIA", 1, None, &cards), Some(1));
}

#[test]
fn a_missing_device_is_not_replaced_by_another() {
    let cpu = OpenClDevice {
        kind: DeviceKind::Other,
        ..gpu(1, "GenuineIntel")
    };
    let devices = [gpu(0, AMD), cpu];
    assert_eq!(pick("ATI", 1, Some(1), &devices), None);
    assert_eq!(pick("NVIDIA", 0, Some(0), &devices), None);
    assert_eq!(pick("intel_gpu", 0, Some(0), &devices), None);
}

#[test]
fn both_spellings_of_apple_and_a_declared_type_are_understood() {
    let devices = [gpu(0, AMD), gpu(0, "Apple")];
    assert_eq!(pick("apple_gpu", 0, Some(1), &devices), Some(1));
    assert_eq!(pick("Apple", 0, Some(0), &devices), Some(1));
    assert_eq!(pick("", 1, Some(0), &devices), Some(1));
}

#[test]
fn every_device_of_a_random_computer_is_found_from_the_clients_numbers() {
    let makers = [
        ("NVIDIA Corporation", "NVIDIA"),
        (AMD, "ATI"),
        ("Intel(R) Corporation", "intel_gpu"),
        ("ARM", "ARM"),
    ];
    let kinds = [
        DeviceKind::Gpu,
        DeviceKind::Gpu,
        DeviceKind::Accelerator,
        DeviceKind::Other,
    ];
    let mut random = random(1);
    for _ in 0..2000 {
        let (mut devices, mut numbered, mut of_maker) = (Vec::new(), Vec::new(), [0; 4]);
        for platform in 0..random(5) {
            let mut on_platform = 0;
            for _ in 0..random(4) {
                let (maker, kind) = (random(4), kinds[random(4)]);
                let (vendor, gpu_type) = makers[maker];
                if kind != DeviceKind::Other {
                    let (number, index) = if vendor == "ARM" {
                        (0, of_maker[maker])
                    } else {
                        (of_maker[maker], on_platform)
                    };
                    numbered.push((devices.len(), gpu_type, number, index));
                    of_maker[maker] += 1;
                    on_platform += 1;
                }
                devices.push(OpenClDevice {
                    platform,
                    vendor,
                    kind,
                });
            }
        }
        for (at, gpu_type, number, index) in numbered {
            assert_eq!(
                pick(gpu_type, number, Some(index), &devices),
                Some(at),
                "{devices:?}"
            );
        }
    }
}

#[test]
fn of_two_platforms_the_one_that_is_meant_is_taken() {
    let devices = [gpu(0, "AMD"), gpu(0, "AMD"), gpu(1, AMD)];
    let assigned = GpuAssignment {
        vendor: GpuVendor::Amd,
        device_num: 0,
        opencl_index: Some(0),
        usage: 1.0,
    };
    // The second device has another index, so it cannot be the one.
    let picked = [0, 1, 2].map(|meant| assigned.pick_preferring(&devices, |at| at == meant));
    assert_eq!(picked, [Some(0), Some(0), Some(2)]);
}
