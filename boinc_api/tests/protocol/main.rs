//! The crate against the stand-in client. Some tests start the examples, which a plain `cargo test`
//! builds.

mod control;
mod ending;
mod files;
mod gpu;
mod graphics;
mod init_data;
mod processes;
mod reporting;
mod sporadic;

use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use boinc_api::stand_in::{Run, StandIn};
use boinc_api::{Event, Options, Task};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(120);

fn client() -> (TempDir, StandIn) {
    let folder = tempfile::Builder::new()
        .prefix("R&D café ")
        .tempdir()
        .unwrap();
    let client = StandIn::new(folder.path()).unwrap();
    (folder, client)
}

/// A task in this process, and the client that serves it.
struct Served {
    task: Task,
    run: Run,
    events: Receiver<Event>,
    log: Arc<Mutex<String>>,
}

impl Served {
    fn by(client: &StandIn) -> Served {
        let run = client.serve().unwrap();
        let (sender, events) = channel();
        let log = Arc::new(Mutex::new(String::new()));
        let lines = Arc::clone(&log);
        let options = Options::new()
            .slot(client.slot())
            .keep_stderr()
            .stop_deadline(None);
        let options = options.on_event(move |event| _ = sender.send(event));
        let task = options
            .log(move |line| lines.lock().unwrap().push_str(line))
            .start()
            .unwrap();
        assert!(!task.is_standalone(), "{log:?}");
        Served {
            task,
            run,
            events,
            log,
        }
    }

    fn event(&self) -> Event {
        self.events.recv_timeout(PATIENCE).unwrap()
    }

    /// Returns once the task has read all that was sent before, and asserts that no event came of it.
    fn expect_no_event(&mut self) {
        self.run.change("slot", 0).unwrap();
        assert_eq!(self.event(), Event::InitDataChanged);
    }
}

/// A seeded generator, for property tests.
fn random(mut state: u64) -> impl FnMut(usize) -> usize {
    move |below| {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % below
    }
}
