//! The inventory as people and scripts read it.

use serde_json::{Value, json};

use crate::host;
use crate::info::Info;
use crate::inventory::{Device, Driver, Inventory, Platform};
use crate::pace::Budget;
use crate::problem::Problem;
use crate::settings::Settings;

fn kind(info: &Info) -> &'static str {
    match info {
        Info { is_cpu: true, .. } => "CPU",
        Info {
            is_accelerator: true,
            ..
        } => "accelerator",
        _ => "GPU",
    }
}

/// The device's launch budget in milliseconds, as it is with no option and no past failure.
fn budget_ms(info: &Info) -> f64 {
    (Budget::of(info, &Settings::default(), host::may_have_display()).seconds * 1e3).round()
}

/// The inventory as indented text for a person, with each problem under what it concerns.
pub fn text(inventory: &Inventory) -> String {
    let mut lines = vec![format!(
        "Loader: {}",
        inventory.loader.as_deref().unwrap_or("none in use")
    )];
    tell(&mut lines, "  ", &inventory.problems);
    for driver in &inventory.drivers {
        lines.push(String::new());
        let direct = !driver.through_loader && !driver.platforms.is_empty();
        let route = if direct { ", opened directly" } else { "" };
        lines.push(format!(
            "Driver: {} (from {}{route})",
            driver.library, driver.source
        ));
        tell(&mut lines, "  ", &driver.problems);
        for platform in &driver.platforms {
            lines.push(format!(
                "  Platform: {}, {}",
                platform.name, platform.version
            ));
            tell(&mut lines, "    ", &platform.problem);
            for device in &platform.devices {
                describe(&mut lines, device);
            }
        }
    }
    lines.push(String::new());
    lines.push(match (inventory.gpus().first(), inventory.best()) {
        (Some(gpu), _) => format!("A search runs on device {} ({}).", gpu.number, gpu.info.name),
        (None, Some(other)) => format!(
            "No GPU is usable, so a search runs on the CPU engine; `--backend opencl` takes device {}.",
            other.number
        ),
        (None, None) => "No GPU is usable, so a search runs on the CPU engine.".into(),
    });
    lines.join("\n") + "\n"
}

fn describe(lines: &mut Vec<String>, device: &Device) {
    let info = &device.info;
    let board = info
        .board
        .as_ref()
        .map_or(String::new(), |board| format!(" ({board})"));
    let state = if device.problem.is_some() {
        "not usable"
    } else {
        "usable"
    };
    lines.push(format!(
        "    Device {}: {}{board}, {}, {state}",
        device.number,
        info.name,
        kind(info)
    ));
    let boinc = device
        .gpu_type()
        .map_or(String::new(), |name| format!("; BOINC's type {name}"));
    let capability = info
        .compute_capability
        .map_or(String::new(), |(major, minor)| {
            format!(", compute capability {major}.{minor}")
        });
    let (global, buffer) = (info.global_memory >> 20, info.max_allocation >> 20);
    let local = info.local_memory >> 10;
    let facts = [
        ("Vendor", format!("{}{boinc}", info.vendor)),
        (
            "Version",
            format!("{}, driver {}", info.version, info.driver),
        ),
        (
            "Compute",
            format!(
                "{} units at {} MHz{capability}",
                info.compute_units, info.clock_mhz
            ),
        ),
        (
            "Memory",
            format!("{global} MiB, {buffer} MiB in one buffer"),
        ),
        (
            "Groups",
            format!(
                "{} work-items, {local} KiB of local memory",
                info.max_work_group
            ),
        ),
        (
            "Budget",
            format!("{} ms of work queued at once", budget_ms(info)),
        ),
    ];
    lines.extend(facts.map(|(label, fact)| format!("      {:<9}{fact}", format!("{label}:"))));
    tell(lines, "      ", &device.problem);
}

/// Adds the cause and the cure of each problem.
fn tell<'a>(
    lines: &mut Vec<String>,
    indent: &str,
    problems: impl IntoIterator<Item = &'a Problem>,
) {
    for problem in problems {
        lines.push(format!("{indent}Problem: {}.", problem.cause));
        lines.push(format!("{indent}Cure:    {}.", problem.cure));
    }
}

/// The inventory for scripts. Its keys are a released format, whose version is `format_version`.
pub fn json(inventory: &Inventory) -> Value {
    let device = |device: &Device| {
        let info = &device.info;
        let dotted = |(major, minor): (u32, u32)| format!("{major}.{minor}");
        json!({
            "number": device.number,
            "name": info.name,
            "board": info.board,
            "type": kind(info).to_lowercase(),
            "usable": device.problem.is_none(),
            "problems": Vec::from_iter(&device.problem),
            "vendor": info.vendor,
            "boinc_type": device.gpu_type(),
            "opencl_version": dotted(info.opencl),
            "driver_version": info.driver,
            "compute_units": info.compute_units,
            "clock_mhz": info.clock_mhz,
            "compute_capability": info.compute_capability.map(dotted),
            "global_memory_bytes": info.global_memory,
            "max_allocation_bytes": info.max_allocation,
            "local_memory_bytes": info.local_memory,
            "max_work_group_size": info.max_work_group,
            "launch_budget_ms": budget_ms(info),
            "extensions": info.extensions,
        })
    };
    let platform = |platform: &Platform| {
        json!({
            "name": platform.name,
            "version": platform.version,
            "problems": Vec::from_iter(&platform.problem),
            "devices": Vec::from_iter(platform.devices.iter().map(device)),
        })
    };
    let driver = |driver: &Driver| {
        json!({
            "library": driver.library,
            "source": driver.source,
            "through_loader": driver.through_loader,
            "problems": driver.problems,
            "platforms": Vec::from_iter(driver.platforms.iter().map(platform)),
        })
    };
    json!({
        "format_version": 1,
        "loader": inventory.loader,
        "default_device": inventory.gpus().first().map(|device| device.number),
        "problems": inventory.problems,
        "drivers": Vec::from_iter(inventory.drivers.iter().map(driver)),
    })
}
