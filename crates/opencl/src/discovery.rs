//! Finding the computer's OpenCL devices, with one probe for each vendor or in this process.

use std::panic::resume_unwind;
use std::thread::{Builder, ScopedJoinHandle};

use crate::host;
use crate::inventory::Inventory;
use crate::outcome::Outcome;
use crate::probe::{self, Report};
use crate::problem::Problem;
use crate::process::Launcher;
use crate::route::Route;
use crate::settings::deadline;
use crate::vendors::{self, Listing};

/// How much [`discover`] checks before it calls a device usable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// Trusts a computer's only device without making a context on it, which saves time. Where
    /// there are several drivers or devices, all are still tried.
    Quick,
    /// Makes a context on every device.
    Thorough,
}

/// Lists every OpenCL device, and says why any cannot be used.
///
/// This process loads no driver: `launcher` is started once for each vendor, as a probe.
pub fn discover(depth: Depth, launcher: &Launcher) -> Inventory {
    let mut listings = vendors::listed();
    let unlisted = listings.is_empty();
    if unlisted {
        // Apple's OpenCL and Wine's list no vendors, and a loader may know of other places.
        listings.push(Listing::of_loader());
    }
    let thorough = depth == Depth::Thorough || listings.len() > 1;
    let patience = deadline("PULSEFOLD_PROBE_SECONDS", 20.0);
    let run = |listing: &Listing| match listing.library.is_some() || unlisted {
        true => Outcome::of(launcher, listing, thorough, patience),
        false => Ok(Outcome::default()),
    };
    let outcomes: Vec<_> = std::thread::scope(|scope| {
        let start = |listing| Builder::new().spawn_scoped(scope, move || run(listing));
        let threads: Vec<_> = listings.iter().map(start).collect();
        let finish = |thread| match thread {
            Ok(thread) => {
                ScopedJoinHandle::join(thread).unwrap_or_else(|panic| resume_unwind(panic))
            }
            Err(error) => Err(Problem::probe_not_started(launcher, &format!("{error}"))),
        };
        threads.into_iter().map(finish).collect()
    });
    let mut inventory = Inventory::default();
    let mut probed = true;
    for (listing, outcome) in listings.into_iter().zip(outcomes) {
        match outcome {
            Ok(outcome) => outcome.add_to(&mut inventory, listing, unlisted),
            Err(problem) => {
                inventory.add_once(problem);
                probed = false;
            }
        }
    }
    if unlisted && probed && inventory.drivers.is_empty() {
        inventory.problems.push(Problem::no_opencl());
    }
    complete(inventory, depth)
}

/// Lists the devices that the system's OpenCL loader shows, by loading it into this process.
///
/// [`Gpu::open`](crate::Gpu::open) opens these devices in the same process. Neither function
/// starts a child, ends the process, or changes its environment, its output or its error dialogs.
/// But every installed driver runs here, so one that crashes or hangs takes the caller with it.
pub fn discover_in_this_process() -> Inventory {
    let reports = probe::in_this_process();
    let mut inventory = Inventory::default();
    if let Some(Report::NoLoader(error)) = reports.iter().find(|r| matches!(r, Report::NoLoader(_)))
        && !vendors::listed().is_empty()
    {
        inventory.problems.push(Problem::loader_needed(error));
    }
    Outcome::finished(reports).add_to(&mut inventory, Listing::of_loader(), true);
    for device in inventory.devices_mut() {
        device.id.route = Route::InProcess;
    }
    if inventory.drivers.is_empty() && inventory.problems.is_empty() {
        inventory.problems.push(match vendors::listed().is_empty() {
            true => Problem::no_opencl(),
            false => Problem::no_devices("The OpenCL loader"),
        });
    }
    complete(inventory, Depth::Quick)
}

/// Numbers the devices and, if a GPU may be missing, asks the operating system for the reason.
fn complete(mut inventory: Inventory, depth: Depth) -> Inventory {
    for (number, device) in inventory.devices_mut().enumerate() {
        device.number = number;
    }
    let troubled = inventory.all_problems().next().is_some();
    if troubled || depth == Depth::Thorough || inventory.gpus().is_empty() {
        inventory.problems.extend(host::obstacles());
    }
    inventory
}
