//! Medians, which RFI in a minority of the values cannot move far.

/// A cell, a channel or a burst is RFI from this many standard deviations up.
pub const THRESHOLD: f32 = 5.0;
/// The standard deviation of normal noise, over its median absolute deviation.
const SIGMA_PER_MAD: f32 = 1.4826;

/// The median of `values`, or the lower of the two in the middle. It is 0 if there are none.
pub fn median(values: impl IntoIterator<Item = f32>) -> f32 {
    let mut values: Vec<f32> = values.into_iter().collect();
    match values.len() {
        0 => 0.0,
        count => *(values.select_nth_unstable_by((count - 1) / 2, f32::total_cmp)).1,
    }
}

/// The standard deviation that the median size of `residuals` implies.
pub fn sigma(residuals: impl IntoIterator<Item = f32>) -> f32 {
    SIGMA_PER_MAD * median(residuals.into_iter().map(f32::abs))
}

/// For each of `values`, the median of those up to `reach` places away. The values are mirrored at
/// both ends. If all lie within reach of each other, they share one median.
pub fn running_median(values: &[f32], reach: usize) -> Vec<f32> {
    let Some(last) = values.len().checked_sub(1) else {
        return Vec::new();
    };
    if last <= reach {
        return vec![median(values.iter().copied()); values.len()];
    }
    // `place` counts from `reach` places before the first value.
    let at = |place: usize| values[last - last.abs_diff(place.abs_diff(reach))];
    let mut sorted: Vec<f32> = (0..=2 * reach).map(at).collect();
    sorted.sort_unstable_by(f32::total_cmp);
    let mut medians = Vec::with_capacity(values.len());
    medians.push(sorted[reach]);
    for place in 0..last {
        let (old, new) = (at(place), at(place + 2 * reach + 1));
        let rank = |value: f32| sorted.partition_point(|other| other.total_cmp(&value).is_lt());
        let (from, to) = (rank(old), rank(new));
        if to > from {
            sorted.copy_within(from + 1..to, from);
            sorted[to - 1] = new;
        } else {
            sorted.copy_within(to..from, to + 1);
            sorted[to] = new;
        }
        medians.push(sorted[reach]);
    }
    medians
}

/// A running median that follows a slope right to both ends, where mirrored values would level it
/// off. A burst at an end is still ignored.
pub fn running_baseline(values: &[f32], reach: usize) -> Vec<f32> {
    let mut medians = running_median(values, reach);
    if values.len() <= 3 * reach {
        return medians;
    }
    let last = values.len() - 1;
    for is_end in [false, true] {
        let at = |inwards: usize| if is_end { last - inwards } else { inwards };
        let (near, far) = (medians[at(reach)], medians[at(reach + reach / 2)]);
        let slope = (near - far) / (reach / 2).max(1) as f32;
        for inwards in 0..reach {
            let continued = near + slope * (reach - inwards) as f32;
            let centred = median((0..=2 * inwards).map(|other| values[at(other)]));
            medians[at(inwards)] = median([medians[at(inwards)], continued, centred]);
        }
    }
    medians
}

/// The running median of a value that each channel has, over a quarter of the band.
pub fn across_band(values: &[f32]) -> Vec<f32> {
    running_median(values, (values.len() / 8).clamp(2, 512))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_running_median_equals_the_median_of_each_mirrored_stretch() {
        for count in 5..40_isize {
            let values: Vec<f32> = (0..count).map(|i| (i * i * 7 % 11 - 5) as f32).collect();
            let mirrored = |i: isize| values[i.abs().min(2 * (count - 1) - i) as usize];
            let expected: Vec<f32> = (0..count)
                .map(|i| median((i - 3..=i + 3).map(mirrored)))
                .collect();
            assert_eq!(running_median(&values, 3), expected);
        }
        assert_eq!(running_median(&[3.0, 1.0, 2.0], 2), [2.0; 3]);
    }

    #[test]
    fn the_baseline_follows_a_slope_to_both_ends_but_not_a_burst_there() {
        let slope: Vec<f32> = (0..40).map(|i| 3.0 * i as f32).collect();
        assert_eq!(running_baseline(&slope, 8), slope);
        let bursts: Vec<f32> = (0..40).map(|i| f32::from(!(3..37).contains(&i))).collect();
        assert_eq!(running_baseline(&bursts, 8), [0.0; 40]);
    }
}
