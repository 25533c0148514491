//! Running one probe for each vendor, side by side, and making sense of how each ended.

use std::io::{BufRead, BufReader, Read};
use std::panic::resume_unwind;
use std::process::{Child, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use super::host;
use super::inventory::{Device, DeviceId, Driver, Inventory, Platform};
use super::probe::{self, Found, Report};
use super::problem::Problem;
use super::settings::deadline;
use super::vendors::{self, Listing, Route};
use crate::process::{self, Launcher};

/// How hard to look.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// Takes a computer's only device at its word, which saves the time to make a context.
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
        let start = |listing| scope.spawn(move || run(listing));
        let threads: Vec<_> = listings.iter().map(start).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
            .collect()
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
    let end = End::Done;
    Outcome { reports, end }.add_to(&mut inventory, Listing::of_loader(), true);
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

/// What one probe said, and how it ended.
#[derive(Default)]
struct Outcome {
    reports: Vec<Report>,
    end: End,
}

#[derive(Default)]
enum End {
    #[default]
    Done,
    Crashed(String),
    Hung(Duration),
}

impl Outcome {
    /// Runs one probe. The error is a problem of the launcher, for which no driver is to blame.
    fn of(
        launcher: &Launcher,
        listing: &Listing,
        thorough: bool,
        patience: Duration,
    ) -> Result<Outcome, Problem> {
        let child = start(launcher, listing, thorough)
            .map_err(|error| Problem::probe_not_started(launcher, &error.to_string()))?;
        let outcome = Outcome::follow(child, patience);
        if !outcome.reports.is_empty() {
            return Ok(outcome);
        }
        let how = match outcome.end {
            End::Done => "it reported nothing".to_owned(),
            End::Crashed(status) => status,
            End::Hung(time) => format!("no answer within {} s", time.as_secs_f64()),
        };
        Err(Problem::probe_silent(launcher, &how))
    }

    fn follow(mut child: Child, patience: Duration) -> Outcome {
        const TICK: Duration = Duration::from_millis(50);
        let (sender, lines) = mpsc::channel();
        if let Some(output) = child.stdout.take() {
            std::thread::spawn(move || {
                let lines = BufReader::new(output.take(1 << 24))
                    .split(b'\n')
                    .map_while(Result::ok);
                let mut reports = lines.filter_map(|line| serde_json::from_slice(&line).ok());
                reports.try_for_each(|report: Report| sender.send(report))
            });
        }
        // Counted in ticks, so that a stopped process or a sleeping host does not miss the deadline.
        let (mut reports, mut waited) = (Vec::new(), Duration::ZERO);
        let end = loop {
            match lines.recv_timeout(TICK) {
                Ok(Report::Done) => break End::Done,
                Ok(report) => reports.push(report),
                Err(error) => {
                    if let Ok(Some(status)) = child.try_wait() {
                        reports.extend(std::iter::from_fn(|| lines.recv_timeout(TICK).ok()));
                        let done = matches!(reports.last(), Some(Report::Done));
                        break if done {
                            End::Done
                        } else {
                            End::Crashed(status.to_string())
                        };
                    } else if waited >= patience {
                        break End::Hung(patience);
                    } else if error == mpsc::RecvTimeoutError::Disconnected {
                        std::thread::sleep(TICK);
                    }
                    waited += TICK;
                }
            }
        };
        // A process that is stuck in the kernel's half of a driver can take for ever to die.
        let _ = child.kill();
        std::thread::spawn(move || child.wait());
        Outcome { reports, end }
    }

    fn add_to(self, inventory: &mut Inventory, listing: Listing, unlisted: bool) {
        let loader = vendors::loader_name();
        let library = listing
            .library
            .as_ref()
            .unwrap_or(&loader)
            .display()
            .to_string();
        let mut problems = Vec::from_iter(listing.problem);
        let (mut found, mut step) = (Vec::<Found>::new(), String::from("its start-up code"));
        let (mut asking_loader, mut through_loader, mut untried) = (false, false, Vec::new());
        let mut loader_problem = None;
        for report in self.reports {
            match report {
                Report::Step(next) => step = next,
                Report::Unloadable(error) => {
                    problems.push(Problem::unloadable(&listing.source, &library, &error));
                }
                Report::Failed(error) => problems.push(Problem::driver_error(&library, &error)),
                Report::Platform(platform) => found.push(platform),
                Report::Loader(path) => (inventory.loader, asking_loader) = (Some(path), true),
                Report::NoLoader(error) => {
                    loader_problem = (!unlisted).then(|| Problem::no_loader(&error))
                }
                Report::UnfitLoader(how) => loader_problem = Some(inventory.unfit_loader(&how)),
                Report::ThroughLoader(platforms) => {
                    (found, through_loader, asking_loader) = (platforms, true, false);
                }
                Report::Trying => {
                    asking_loader = false;
                    for (index, platform) in found.iter().enumerate() {
                        untried.extend((0..platform.devices.len()).map(|device| (index, device)));
                    }
                }
                Report::Tried {
                    platform,
                    device,
                    error,
                } => {
                    untried.retain(|&place| place != (platform, device));
                    let tried = found
                        .get_mut(platform)
                        .and_then(|found| found.devices.get_mut(device));
                    if let (Some((info, problem)), Some(error)) = (tried, error) {
                        problem.get_or_insert(Problem::unavailable(&info.name, &error));
                    }
                }
                Report::Done => {}
            }
        }
        let ending = match self.end {
            End::Done => None,
            End::Crashed(how) => Some(Problem::crashed(&library, &step, &how)),
            End::Hung(time) => Some(Problem::hung(&library, &step, time.as_secs_f64())),
        };
        if ending.is_some() && asking_loader && !unlisted {
            // The vendor had answered by itself, so the loader or another vendor is to blame.
            loader_problem = Some(inventory.unfit_loader("crashes or hangs"));
        } else if untried.is_empty() {
            problems.extend(ending);
        } else {
            for (platform, device) in untried {
                found[platform].devices[device].1.clone_from(&ending);
            }
        }
        if let Some(problem) = loader_problem {
            inventory.add_once(problem);
        }
        if found.is_empty() && problems.is_empty() {
            if unlisted {
                return;
            }
            problems.push(Problem::no_devices(&format!("The driver {library}")));
        }
        let route = match listing.library {
            Some(vendor) if !through_loader => Route::Direct { vendor },
            vendor => Route::Loader { loader, vendor },
        };
        let platforms = found.into_iter().enumerate();
        inventory.drivers.push(Driver {
            platforms: platforms
                .map(|(index, found)| platform(&route, index, found, &library))
                .collect(),
            source: listing.source,
            turn: listing.turn,
            library,
            through_loader,
            problems,
        });
    }
}

fn start(launcher: &Launcher, listing: &Listing, thorough: bool) -> std::io::Result<Child> {
    let mut command = launcher.command()?;
    command.arg("probe").args(thorough.then_some("--thorough"));
    if let Some(vendor) = &listing.library {
        command.arg("--").arg(vendor);
        Route::Direct {
            vendor: vendor.clone(),
        }
        .confine(&mut command);
    }
    // The probe ends when its input does, which is when this process has.
    let chatter = if log::log_enabled!(log::Level::Debug) {
        Stdio::inherit()
    } else {
        Stdio::null()
    };
    process::spawn(
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(chatter),
    )
}

fn platform(route: &Route, index: usize, found: Found, library: &str) -> Platform {
    let problem = match found.error {
        Some(error) => Some(Problem::driver_error(library, &error)),
        None => found
            .devices
            .is_empty()
            .then(|| Problem::no_devices(&found.name)),
    };
    let devices = found
        .devices
        .into_iter()
        .enumerate()
        .map(|(place, (info, problem))| Device {
            number: 0,
            id: DeviceId::new(route.clone(), (index, place), &found.name, &info),
            info,
            problem,
        });
    Platform {
        devices: devices.collect(),
        name: found.name,
        version: found.version,
        problem,
    }
}
