//! A complete BOINC application: counts the primes below the number in `in`, and writes `out`.

use boinc_api::{Exit, Halt, Task, fs};

fn main() -> Exit {
    boinc_api::run(count_primes)
}

fn count_primes(task: &Task) -> Result<(), Halt> {
    let limit: u64 = String::from_utf8(fs::read(task.resolve("in")?)?)?
        .trim()
        .parse()
        .map_err(|_| Halt::fail(2, "the input is not a whole number"))?;
    let checkpoint = task.slot().join("checkpoint");
    let (start, mut count) = load(&checkpoint).unwrap_or((2, 0));
    eprintln!("counting from {start} to {limit}");

    for n in start..limit {
        let save = || fs::write_atomic(&checkpoint, format!("{n} {count}"));
        // Waits here while suspended. After a quit, the next run carries on from `n`.
        if let Err(stop) = task.poll() {
            if stop.will_restart() {
                task.checkpoint(save)?;
            }
            return Err(stop.into());
        }
        if n % 1000 == 0 {
            task.set_progress(n as f64 / limit as f64);
            if task.checkpoint_due() {
                task.checkpoint(save)?;
            }
        }
        count += u64::from((2..=n.isqrt()).all(|divisor| n % divisor != 0));
    }

    fs::write_atomic(task.resolve("out")?, format!("{count}\n"))?;
    fs::remove(checkpoint)?;
    Ok(())
}

/// The next number to try, and the count so far.
fn load(checkpoint: &std::path::Path) -> Option<(u64, u64)> {
    let text = std::fs::read_to_string(checkpoint).ok()?;
    let (next, count) = text.split_once(' ')?;
    Some((next.parse().ok()?, count.parse().ok()?))
}
