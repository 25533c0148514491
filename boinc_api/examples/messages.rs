//! An application with an event loop, which uses every way of talking to the project.
//!
//! Its first run makes a temporary exit. Its second uploads the output `early`, sends a trickle
//! message, waits for the project's answer, and writes that to the output `out`.

use std::time::Duration;

use boinc_api::{Event, Exit, Halt, Message, Options, UploadStatus, fs};

fn main() -> Exit {
    let (sender, events) = std::sync::mpsc::channel();
    let options = Options::new().on_event(move |event| {
        let _ = sender.send(event);
    });
    options.run(|task| {
        let marker = task.slot().join("has_waited");
        if !marker.exists() {
            fs::write_atomic(marker, "")?;
            return Err(Halt::retry(
                Duration::from_secs(2),
                Message::notice("warming up"),
            ));
        }

        fs::write_atomic(task.resolve("early")?, "first findings\n")?;
        let upload = task.upload("early")?;
        task.trickle_up("question", "<ask>what next?</ask>")?;

        let mut answer = task.trickle_down()?;
        while answer.is_none() || upload.status() == UploadStatus::Pending {
            match events.recv()? {
                Event::Stop(stop) => return Err(stop.into()),
                Event::TrickleDown => answer = task.trickle_down()?.or(answer),
                _ => {}
            }
        }
        eprintln!("early upload: {:?}", upload.status());
        fs::write_atomic(task.resolve("out")?, answer.unwrap_or_default())?;
        Ok(())
    })
}
