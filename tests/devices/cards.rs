//! Old, small and slow cards, with no option unless the test is about one.

use super::*;

#[track_caller]
fn finishes_without_a_reset(science: usize, card: Card) {
    let Some((computer, driver)) = Computer::in_science_with(science, card) else {
        return;
    };
    computer.right_at_once("");
    assert!(driver.count("launch") > 0);
    for never in [
        "watchdog",
        "forbidden",
        "spin",
        "failed to build",
        "out of memory",
    ] {
        assert_eq!(driver.count(never), 0, "{never}");
    }
}

#[test]
fn a_geforce_9400_gt() {
    finishes_without_a_reset(2, Card::geforce_9400_gt());
}

#[test]
fn a_radeon_rv770() {
    finishes_without_a_reset(1, Card::radeon_rv770());
}

#[test]
fn a_card_200_times_slower_than_pocl() {
    finishes_without_a_reset(1, Card::radeon_rv770().with("slowdown", 200));
}

#[test]
fn a_card_whose_profiling_clock_stands_still() {
    finishes_without_a_reset(2, Card::radeon_rv770().with("stopped_clock", 1));
}

/// Apple silicon gives profiling times in the ticks of `mach_absolute_time`, which last 125/3 ns,
/// where the OpenCL specification (`clGetEventProfilingInfo`) asks for nanoseconds.
#[test]
fn launches_keep_their_size_when_the_profiling_clock_is_slow() {
    let most_groups = |tick_ns: u32| {
        let card = Card::radeon_rv770()
            .with("slowdown", 200)
            .with("tick_ns", tick_ns);
        let (computer, driver) = Computer::with(card)?;
        computer.right_at_once("-tt 10");
        let launches = driver
            .launches()
            .into_iter()
            .filter(|launch| launch.kernel == "score_tiles");
        launches.map(|launch| launch.groups).max()
    };
    if let Some((usual, slow)) = most_groups(1).zip(most_groups(42)) {
        assert!(slow <= 4 * usual, "{slow} groups, against {usual}");
    }
}

#[test]
fn kernels_that_do_not_build_or_launch_give_way_to_simpler_ones() {
    for (limit, value, cause) in [
        ("real_work_group", 16, "the driver refused a launch"),
        ("real_local_kib", 5, "bytes of local memory"),
    ] {
        let Some((computer, _)) = Computer::with(Card::radeon_rv770().with(limit, value)) else {
            return;
        };
        computer.right_at_once("").says("stepping down").says(cause);
    }
}

#[test]
fn buffers_shrink_to_the_memory_that_is_really_free() {
    let Some((computer, driver)) = Computer::with(Card::radeon_rv770()) else {
        return;
    };
    computer
        .scratch
        .run(&SIMULATE.replace("16384", "131072"))
        .ok();
    let search = format!("search psr.tim {}", SEARCH.replace(" --acc 0:200:200", ""));
    computer
        .run(&format!("{search} --backend cpu --out cpu"))
        .ok();
    for lazy in [0, 1] {
        driver.change(
            Card::radeon_rv770()
                .with("free_kib", 4096)
                .with("lazy", lazy),
        );
        let ran = computer
            .run(&format!("{search} --backend opencl --out gpu{lazy}"))
            .ok();
        assert!(!ran.says("out of memory").stderr.contains("failure"));
        assert!(
            computer.scratch.read(&format!("gpu{lazy}/result"))
                == computer.scratch.read("cpu/result")
        );
    }
}

#[test]
fn the_caps_make_launches_smaller_and_change_no_byte() {
    let Some((computer, driver)) = Computer::with(Card::radeon_rv770()) else {
        return;
    };
    // How many launches of one group, and of more, the kernels named `word` had.
    let sizes = |options: &str, word: &str| {
        driver.change(Card::radeon_rv770());
        computer.right_at_once(options);
        let mut launches = driver.launches();
        launches.retain(|launch| launch.kernel.contains(word));
        let lone = launches.iter().filter(|launch| launch.groups == 1).count();
        (lone, launches.len() - lone)
    };
    assert!(sizes("", "score").1 > 0);
    assert!(matches!(sizes("-ffa_block 1", "score"), (20.., 0)));
    assert!(sizes("-ffa_block_fetch 1", "score").1 > 0);
    assert!(sizes("-ffa_block_fetch 1", "fold").0 > sizes("", "fold").0 + 100);
}

#[test]
fn a_search_too_large_for_the_card_is_no_failure_of_the_card() {
    let Some((computer, driver)) = Computer::with(Card::radeon_rv770().with("memory_mib", 4))
    else {
        return;
    };
    let simulate = SIMULATE.replace("16384", "300000");
    computer.scratch.run(&simulate).ok();
    let search = format!("search psr.tim {}", SEARCH.replace(" --acc 0:200:200", ""));
    let refused = computer
        .run(&format!("{search} --backend opencl"))
        .fails(4, "too large for device 0")
        .says("2 MiB is needed in one buffer, and the device allows 1 MiB");
    let moved = computer.run(&search).ok().says("going on with the CPU");
    assert!(!(refused.stderr + &moved.stderr).contains("fail"));
    assert_eq!(driver.count("launch"), 0);
    assert!(!computer.scratch.path("cache/failures-1").exists());
    driver.change(Card::radeon_rv770());
    computer.right_at_once("-v").says("caution 0");
}
