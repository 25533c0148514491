//! Running one probe, and making sense of what it said and of how it ended.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Stdio};
use std::sync::mpsc;
use std::thread::Builder;
use std::time::Duration;

use crate::inventory::{Device, DeviceId, Driver, Inventory, Platform};
use crate::probe::{Found, Report};
use crate::problem::Problem;
use crate::process::{self, Launcher};
use crate::route::{Route, loader_name};
use crate::vendors::Listing;

/// What one probe said, and how it ended.
#[derive(Default)]
pub struct Outcome {
    reports: Vec<Report>,
    end: End,
}

/// How a probe ended. `Crashed` holds its exit status, and `Hung` the time that it was given.
#[derive(Default)]
enum End {
    #[default]
    Done,
    Crashed(String),
    Hung(Duration),
}

impl Outcome {
    /// The outcome of an examination that ran to its end in this process.
    pub fn finished(reports: Vec<Report>) -> Outcome {
        Outcome {
            reports,
            end: End::Done,
        }
    }

    /// Runs one probe. The error is a problem of the launcher, for which no driver is to blame.
    pub fn of(
        launcher: &Launcher,
        listing: &Listing,
        thorough: bool,
        patience: Duration,
    ) -> Result<Outcome, Problem> {
        let outcome = start(launcher, listing, thorough)
            .and_then(|child| Outcome::follow(child, patience))
            .map_err(|error| Problem::probe_not_started(launcher, &error.to_string()))?;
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

    /// Collects a probe's reports until it is done, dies or uses up `patience`, and then kills it.
    fn follow(mut child: Child, patience: Duration) -> std::io::Result<Outcome> {
        const TICK: Duration = Duration::from_millis(50);
        let (sender, lines) = mpsc::channel();
        if let Some(output) = child.stdout.take() {
            Builder::new().spawn(move || {
                let lines = BufReader::new(output.take(1 << 24))
                    .split(b'\n')
                    .map_while(Result::ok);
                let mut reports = lines.filter_map(|line| serde_json::from_slice(&line).ok());
                reports.try_for_each(|report: Report| sender.send(report))
            })?;
        }
        // Time is counted in ticks and not by the clock, so that time in which this process is
        // stopped or the computer sleeps does not count against the probe.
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
        // A process that is stuck in the kernel's half of a driver may never die, so another thread
        // waits for it.
        let _ = child.kill();
        let _ = Builder::new().spawn(move || child.wait());
        Ok(Outcome { reports, end })
    }

    /// Adds the driver and its problems to `inventory`. A crash or hang is blamed on whatever the
    /// probe was doing at the time: the loader, the devices being tried, or else the driver.
    ///
    /// `unlisted` means that no one vendor was probed, but everything that the loader shows.
    pub fn add_to(self, inventory: &mut Inventory, listing: Listing, unlisted: bool) {
        let loader = loader_name();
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

/// Starts a probe that can load only the listed vendor.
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
    // The probe's input is a pipe, which closes when this process ends and so ends the probe too.
    // What drivers print is shown only in a debug log.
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

/// The inventory's form of a platform that a probe found. Devices are numbered later.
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
