//! The median of measurements that may be missing.

/// The median of the finite `values`.
pub fn median(values: impl Iterator<Item = f32>) -> Option<f32> {
    median_in(&mut Vec::new(), values)
}

/// The same, in the memory of `room`.
pub fn median_in(room: &mut Vec<f32>, values: impl Iterator<Item = f32>) -> Option<f32> {
    room.clear();
    room.extend(values.filter(|value| value.is_finite()));
    room.sort_unstable_by(f32::total_cmp);
    let upper = *room.get(room.len() / 2)?;
    Some(((f64::from(upper) + f64::from(room[(room.len() - 1) / 2])) / 2.0) as f32)
}
