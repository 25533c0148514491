//! Runs any BOINC application, in any language, under the stand-in client.
//!
//! Once the application reports progress it is suspended, resumed, asked to quit and started
//! again, and must then finish.

use std::error::Error;
use std::process::{Command, ExitCode};
use std::time::Duration;

use boinc_api::stand_in::{StandIn, Verdict};

const USAGE: &str = "usage: rehearse NEW_DIR [--in OPEN_NAME=FILE]... [--out OPEN_NAME=FILE]... \
    [--set ELEMENT=VALUE]... -- PROGRAM [ARGUMENT]...";

fn main() -> ExitCode {
    rehearse().map_or_else(
        |error| {
            eprintln!("rehearse: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn rehearse() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let directory = arguments
        .next()
        .filter(|first| !first.starts_with('-'))
        .ok_or(USAGE)?;
    std::fs::create_dir(&directory).map_err(|error| format!("{directory}: {error}"))?;
    let mut client = StandIn::new(directory)?;
    client.set_patience(Duration::from_secs(600));
    let mut outputs = Vec::new();
    while let Some(option) = arguments.next().filter(|option| option != "--") {
        let pair = arguments.next().ok_or(USAGE)?;
        let (name, value) = pair.split_once('=').ok_or(USAGE)?;
        match option.as_str() {
            "--in" => {
                _ = client.input(
                    name,
                    std::fs::read(value).map_err(|error| format!("{value}: {error}"))?,
                )?
            }
            "--out" => outputs.push((client.output(name)?, value.to_owned())),
            "--set" => _ = client.set(name, value),
            _ => return Err(USAGE.into()),
        }
    }
    let mut command = Command::new(std::path::absolute(arguments.next().ok_or(USAGE)?)?);
    command.args(arguments);

    let mut run = client.launch(&mut command)?;
    if run
        .wait_until(|seen| seen.fraction_done > 0.0)
        .is_ok_and(|seen| seen.fraction_done < 1.0)
    {
        run.suspend();
        std::thread::sleep(Duration::from_secs(1));
        run.resume();
        run.quit();
    }
    let mut verdict = run.wait()?;
    if verdict == Verdict::Quit {
        println!("Quit at {:.0}%", 100.0 * run.seen().fraction_done);
        drop(run);
        run = client.launch(&mut command)?;
        verdict = run.wait()?;
    }
    println!(
        "{}{verdict:?} after {:.2} s of CPU time",
        client.stderr(),
        run.seen().cpu_time
    );
    if verdict != Verdict::Success {
        return Err("the task did not finish".into());
    }
    for (output, copy) in outputs {
        std::fs::copy(&output, copy).map_err(|error| format!("{}: {error}", output.display()))?;
    }
    Ok(())
}
