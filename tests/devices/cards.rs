//! Old, small and slow cards, with no option unless the test is about one.

use super::*;

#[track_caller]
fn finishes_without_a_reset(card: Card) {
    let Some((computer, driver)) = Computer::with(card) else {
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
    finishes_without_a_reset(Card::geforce_9400_gt());
}

#[test]
fn a_radeon_rv770() {
    finishes_without_a_reset(Card::radeon_rv770());
}

#[test]
fn a_card_200_times_slower_than_pocl() {
    finishes_without_a_reset(Card::radeon_rv770().with("slowdown", 200));
}

#[test]
fn a_card_whose_profiling_clock_stands_still() {
    finishes_without_a_reset(Card::radeon_rv770().with("stopped_clock", 1));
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
    let largest = |options| {
        driver.change(Card::radeon_rv770());
        computer.forget();
        computer.right_at_once(options);
        let mut largest = std::collections::BTreeMap::new();
        for launch in driver.launches() {
            let groups = largest.entry(launch.kernel).or_insert(0);
            *groups = launch.groups.max(*groups);
        }
        largest
    };
    let free = largest("");
    let capped = |options| {
        let lone = largest(options)
            .into_iter()
            .filter(|(kernel, groups)| *groups == 1 && free[kernel] > 1);
        lone.map(|(kernel, _)| kernel).collect::<Vec<_>>()
    };
    let (block, fetch) = (capped("-ffa_block 1"), capped("-ffa_block_fetch 1"));
    assert!(
        block.iter().any(|kernel| kernel.contains("score")),
        "{block:?}"
    );
    assert!(
        fetch.iter().any(|kernel| kernel.contains("fold")),
        "{fetch:?}"
    );
    assert!(
        !fetch.iter().any(|kernel| kernel.contains("score")),
        "{fetch:?}"
    );
}
