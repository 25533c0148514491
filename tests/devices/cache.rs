//! The cache of compiled kernels.

use std::path::PathBuf;

use super::*;

/// A computer whose cache has been filled, and the number of programs in it.
fn warm() -> Option<(Computer, Driver, usize)> {
    let (computer, driver) = Computer::with(Card::radeon_rv770())?;
    computer.right_at_once("");
    let programs = driver.count("built source");
    assert!(programs > 0 && entries(&computer).len() == programs);
    driver.change(Card::radeon_rv770());
    Some((computer, driver, programs))
}

fn entries(computer: &Computer) -> Vec<PathBuf> {
    let entries = computer
        .scratch
        .path("cache/kernels")
        .read_dir()
        .into_iter()
        .flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

fn builds(driver: &Driver) -> (usize, usize) {
    (driver.count("built source"), driver.count("built binary"))
}

#[test]
fn a_warm_start_builds_nothing_until_the_driver_is_updated() {
    let Some((computer, driver, programs)) = warm() else {
        return;
    };
    computer.right_at_once("");
    assert_eq!(builds(&driver), (0, programs));
    driver.change(Card::radeon_rv770().with("driver", "CAL 1.4.1848"));
    computer.right_at_once("");
    assert_eq!(
        (builds(&driver), driver.count("refused")),
        ((programs, 0), 0)
    );
}

#[test]
fn a_truncated_entry_is_rebuilt_before_the_driver_sees_it() {
    let Some((computer, driver, programs)) = warm() else {
        return;
    };
    let entry = &entries(&computer)[0];
    let whole = std::fs::read(entry).unwrap();
    std::fs::write(entry, &whole[..whole.len() / 2]).unwrap();
    computer
        .right_at_once("-v")
        .says("the cached copy is damaged");
    assert_eq!(builds(&driver), (1, programs - 1));
    assert!(std::fs::read(entry).unwrap() == whole);
}

#[test]
fn a_refused_hollow_or_crashing_entry_is_rebuilt() {
    let Some((computer, driver, programs)) = warm() else {
        return;
    };
    for how in ["refuse", "hollow", "crash"] {
        driver.change(Card::radeon_rv770().with("binaries", how));
        let failures = computer
            .right_result("--retry-delay 0")
            .stderr
            .matches("failure")
            .count();
        assert_eq!(
            (failures, driver.count("built source")),
            (usize::from(how == "crash"), programs),
            "{how}"
        );
    }
}

#[test]
fn a_folder_that_cannot_be_written_only_costs_time() {
    let Some((mut computer, _)) = Computer::with(Card::radeon_rv770()) else {
        return;
    };
    computer.right_at_once("-no_caching");
    assert_eq!(entries(&computer), [] as [PathBuf; 0]);
    // Modes do not stop root, but nobody can make a folder inside a file.
    computer.set("PULSEFOLD_CACHE_DIR", computer.scratch.path("data/cache"));
    assert!(!computer.right_at_once("").stderr.contains("warning"));
}

#[test]
fn tasks_that_start_together_share_one_cache() {
    let Some((first, driver)) = Computer::with(Card::radeon_rv770()) else {
        return;
    };
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let mut slot = Computer::new().unwrap();
                slot.env = first.env.clone();
                slot.set("PULSEFOLD_CACHE_DIR", first.scratch.path("cache"));
                slot.right_at_once("");
            });
        }
    });
    driver.change(Card::radeon_rv770());
    first.right_at_once("");
    assert_eq!(builds(&driver), (0, entries(&first).len()));
}
